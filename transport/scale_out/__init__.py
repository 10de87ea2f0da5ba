"""Runs readers, plugins and writers on the workers of a Dask cluster."""

from importlib.util import find_spec

from transport.errors import SettingsError

if not (find_spec("dask") and find_spec("distributed")):
    raise SettingsError("This needs Dask. Run: pip install 'dask[distributed,dataframe]'")
