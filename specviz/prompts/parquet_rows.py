"""A script that reads Parquet on stdin and prints JSON. Its argument is a JSON list of the limits for `rows_of`."""

import json
import math
import sys
from typing import Any

SPARE_MEMORY = 400_000_000


def rows_of(data: bytes, most_bytes: int, most_rows: int, most_messages: int, speakers: list[str]) -> dict[str, Any]:
    import pyarrow
    import pyarrow.parquet

    _bound_memory()
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data), pre_buffer=False)
        if any(name.lower() in speakers for name in file.schema_arrow.names):  # a message on each row
            most_rows = most_messages
        if file.metadata.num_rows > most_rows:
            return {"most_rows": most_rows}
        rows, size = [], 0
        for batch in file.iter_batches(batch_size=16, use_threads=False):
            for at in range(batch.num_rows):  # row by row, as many rows can expand from one long shared string
                [row] = batch.slice(at, 1).to_pylist()
                rows.append(_plain(row))
                size += len(json.dumps(rows[-1], ensure_ascii=False))
                if size > most_bytes or len(rows) > most_rows:
                    return {"bytes_at_least": size} if size > most_bytes else {"most_rows": most_rows}
        return {"rows": rows}
    except MemoryError:
        return {"bytes_at_least": SPARE_MEMORY}
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        return {"fault": str(error).strip().split("\n")[0][:200]}


def _plain(value: Any) -> Any:
    """Converts to JSON types. Null keys are dropped, since Parquet gives every struct the keys of all rows."""
    if isinstance(value, dict):
        return {name: _plain(held) for name, held in value.items() if held is not None}
    if isinstance(value, list | tuple):
        return [_plain(held) for held in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else {"type": type(value).__name__}


def _bound_memory() -> None:
    if sys.platform == "linux":
        import resource

        import psutil

        limit = psutil.Process().memory_info().data + SPARE_MEMORY
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


if __name__ == "__main__":
    print(json.dumps(rows_of(sys.stdin.buffer.read(), *json.loads(sys.argv[1]))))
