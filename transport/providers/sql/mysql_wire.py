"""The parts of MySQL's protocol that PyMySQL does a value at a time, done a column at a time.

These use PyMySQL's private packet methods, on a connection that it has signed in and secured.
"""

import struct
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from pymysql import err
from pymysql.constants import COMMAND, CR
from pymysql.protocol import FieldDescriptorPacket, OKPacketWrapper

from transport.errors import SettingsError
from transport.providers.sql.decoding import alternate_pieces
from transport.values.kinds import Column

_BLOCK_BYTES = 8 << 20
_LONGEST_PACKET = 0xFFFFFF
_SEND_BYTES = 1 << 18
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
_header = struct.Struct("<I").unpack_from


def _fields(connection: Any, count: int) -> list[Any]:
    fields = [connection._read_packet(FieldDescriptorPacket) for _ in range(count)]
    if count:
        connection._read_packet()
    return fields


def described(connection: Any, sql: str) -> list[Any]:
    """The columns that a query would give. It is not run."""
    connection._execute_command(COMMAND.COM_STMT_PREPARE, sql)
    _, statement, columns, parameters = connection._read_packet().read_struct("<BIHH")
    _fields(connection, parameters)
    fields = _fields(connection, columns)
    connection._execute_command(COMMAND.COM_STMT_CLOSE, struct.pack("<I", statement))
    return fields


def start_query(connection: Any, sql: str) -> list[Any]:
    """Send a query and give its columns. `batches` must follow."""
    connection._execute_command(COMMAND.COM_QUERY, sql)
    first = connection._read_packet()
    if first.is_ok_packet() or first.is_load_local_packet():
        raise SettingsError("The statement gives no rows. Use a writer's execute().")
    return _fields(connection, first.read_length_encoded_integer())


def batches(connection: Any, width: int) -> Generator[list[Column]]:
    """A result's rows, as columns of the bytes that the server sent."""
    block, starts, position, ended = bytearray(), list[int](), 0, False
    while not ended:
        try:
            received = connection._rfile.read1(1 << 20)
        except OSError:
            received = b""
        if not received:
            raise err.OperationalError(CR.CR_SERVER_LOST, "Lost the connection during the query")
        block += received
        position, ended = _find_rows(block, position, starts)
        if ended or (position >= _BLOCK_BYTES and starts):
            rows, block = block, block[position:]
            yield _columns(rows, starts, width)
            starts, position = [], 0


def _find_rows(block: bytearray, position: int, starts: list[int]) -> tuple[int, bool]:
    """Note where each whole row starts. Gives where the next one will, and whether none follows."""
    last, note = len(block) - 4, starts.append
    while position < last:
        length = _header(block, position)[0] & _LONGEST_PACKET
        if position + length > last:
            break
        if block[position + 4] >= _END or length == _LONGEST_PACKET:
            if length < 9 and block[position + 4] == _END:
                return position, True
            if block[position + 4] == _ERROR:
                err.raise_mysql_exception(bytes(block[position + 4 : position + 4 + length]))
            if length == _LONGEST_PACKET:
                if not (length := _join_packets(block, position)):
                    break
                last = len(block) - 4
        note(position)
        position += length + 4
    return position, False


def _join_packets(block: bytearray, position: int) -> int:
    """Remove the headers inside a row of several packets. Gives its length, or 0 if it is cut."""
    headers, length, total = list[int](), _LONGEST_PACKET, _LONGEST_PACKET
    while length == _LONGEST_PACKET:
        position += length + 4
        if position + 4 > len(block):
            return 0
        length = _header(block, position)[0] & _LONGEST_PACKET
        headers.append(position)
        total += length
    if position + 4 + length > len(block):
        return 0
    for header in reversed(headers):
        del block[header : header + 4]
    return total


def _columns(block: bytearray, starts: list[int], width: int) -> list[Column]:
    raw, count = np.frombuffer(block, np.uint8), len(starts)
    if not count:
        return [pa.chunked_array([], pa.large_binary())] * width
    at, bounds = np.array(starts, np.int64) + 4, np.empty(2 * count, np.int64)
    columns = []
    for _ in range(width):
        first = raw[at]
        length, nulls = first.astype(np.int64), None
        at += 1
        if first.max() >= _NULL:
            nulls = first == _NULL
            length[nulls] = 0
            for marker, size in ((0xFC, 2), (0xFD, 3), (0xFE, 8)):
                if len(rows := np.flatnonzero(first == marker)):
                    digits = raw[at[rows, None] + np.arange(size)].astype(np.int64)
                    length[rows] = digits @ (1 << 8 * np.arange(size))
                    at[rows] += size
        bounds[::2] = at
        at += length
        bounds[1::2] = at
        columns.append(pa.chunked_array([alternate_pieces(block, bounds, nulls)]))
    return columns


def load(connection: Any, sql: str, blocks: Iterable[memoryview]) -> int:
    """Run LOAD DATA LOCAL and give its count of warnings.

    Whatever file the server asks for, it gets these blocks. PyMySQL itself is never allowed to
    open one.
    """
    connection._execute_command(COMMAND.COM_QUERY, sql)
    if not connection._read_packet().is_load_local_packet():
        raise err.OperationalError(CR.CR_COMMANDS_OUT_OF_SYNC, "The server asked for no rows")
    try:
        for block in blocks:
            for start in range(0, len(block), _SEND_BYTES):
                connection.write_packet(bytes(block[start : start + _SEND_BYTES]))
    except Exception:
        if connection.open:
            connection.write_packet(b"")
            connection._read_packet()
        raise
    except BaseException:
        connection._force_close()
        raise
    connection.write_packet(b"")
    return int(OKPacketWrapper(connection._read_packet()).warning_count)
