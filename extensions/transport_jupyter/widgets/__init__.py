"""The live views, built from core ipywidgets alone, which need nothing from a CDN."""
