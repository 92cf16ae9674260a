"""Reads gzip and Parquet files. The size limit also applies after decompression."""

import gzip
import io
import json
import os
import subprocess
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from specviz.conversation import chat
from specviz.errors import SpecvizError, first_line
from specviz.prompts import fields, threads
from specviz.prompts.prompt import Prompt, PromptFile
from specviz.prompts.threads import Record

GZIP, ZIP, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"%PDF-": "a PDF",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\xfd7zXZ": "packed with xz",
    b"BZh91AY": "packed with bzip2",
    b"ARROW1": "an Arrow file",
    GZIP: "packed with gzip twice",
}
PARQUET_SECONDS = 30


def gunzip(data: bytes, parsed: PromptFile) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            unpacked = file.read(parsed.most_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise SpecvizError(f"The gzip file is damaged: {first_line(error)}.") from None
    parsed.check_unpacked(len(unpacked))
    return unpacked


def parse_parquet(data: bytes, parsed: PromptFile) -> Iterator[Prompt]:
    """Reads in a child process with bounded memory, since a few kilobytes of Parquet can expand to gigabytes."""
    script = Path(__file__).with_name("parquet_rows.py")
    limits = [parsed.most_bytes, parsed.most_prompts, threads.MOST_ROWS, [*chat.SPEAKERS, *chat.MAYBE_SPEAKERS]]
    command = [sys.executable, "-P", str(script), json.dumps(limits)]
    environment = {**os.environ, "ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=PARQUET_SECONDS, env=environment)
        answer = json.loads(done.stdout)
    except (subprocess.TimeoutExpired, ValueError):
        answer = {"fault": "it could not be read within the limits"}
    if "most_rows" in answer:
        raise SpecvizError(f"There are too many rows: the limit is {answer['most_rows']:,}.")
    parsed.check_unpacked(answer.get("bytes_at_least", 0))
    if "fault" in answer:
        raise SpecvizError(f"The Parquet file is damaged: {answer['fault']}.")
    rows = (Record(f"Row {at}", fields.fields_of(row)) for at, row in enumerate(answer["rows"], 1))
    yield from threads.prompts_of(rows, parsed)
