"""Reads the parts of a Parquet file that PyArrow does not show. The numbers are those of `parquet.thrift`."""

import struct

from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

from support.metrics import start_of

COLUMN_ORDERS = 7
TYPE_ORDER = {1: {}}
PAGE_TYPE = 1
UNCOMPRESSED_PAGE_SIZE = 2
COMPRESSED_PAGE_SIZE = 3
# For each type of data page, this has the page version, and the field of the page header that has its details.
DATA_PAGES = {0: (1, 5), 3: (2, 8)}
NUM_VALUES = 1


def read_thrift(protocol, type=TType.STRUCT):
    """Reads one value. A struct is returned as a dict by field id."""
    if type == TType.STRUCT:
        fields = {}
        protocol.readStructBegin()
        while (field := protocol.readFieldBegin())[1] != TType.STOP:
            fields[field[2]] = read_thrift(protocol, field[1])
            protocol.readFieldEnd()
        protocol.readStructEnd()
        return fields
    if type == TType.LIST:
        element, length = protocol.readListBegin()
        elements = [read_thrift(protocol, element) for _ in range(length)]
        protocol.readListEnd()
        return elements
    names = {TType.BOOL: "Bool", TType.BYTE: "Byte", TType.I16: "I16", TType.I32: "I32", TType.I64: "I64"}
    names |= {TType.DOUBLE: "Double", TType.STRING: "Binary"}
    return getattr(protocol, f"read{names[type]}")()


def column_orders(content):
    (length,) = struct.unpack("<i", content[-8:-4])
    return read_thrift(TCompactProtocol(TMemoryBuffer(content[-8 - length :])))[COLUMN_ORDERS]


def chunk_bytes(content, chunk):
    return content[start_of(chunk) :][: chunk.total_compressed_size]


def data_pages(content, chunk):
    """Returns the version, the number of values and the uncompressed size of each data page in a column chunk."""
    buffer = TMemoryBuffer(chunk_bytes(content, chunk))
    pages = []
    while sum(page["values"] for page in pages) < chunk.num_values:
        header = read_thrift(TCompactProtocol(buffer))
        buffer.read(header[COMPRESSED_PAGE_SIZE])
        if header[PAGE_TYPE] in DATA_PAGES:
            version, details = DATA_PAGES[header[PAGE_TYPE]]
            size = header[UNCOMPRESSED_PAGE_SIZE]
            pages.append({"version": version, "values": header[details][NUM_VALUES], "bytes": size})
    return pages
