"""Writes docs/job-keys.md and proto/job.schema.json from proto/job.proto.

.venv/bin/python scripts/job_reference/write.py [ROOT_TO_WRITE_UNDER]
"""

import json
import sys
from pathlib import Path

from keys import ROOT, read_messages
from page import PageWriter
from schema import SchemaWriter


def main() -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT
    messages = read_messages()
    files = {
        "docs/job-keys.md": "\n".join(PageWriter(messages).page()),
        "proto/job.schema.json": json.dumps(SchemaWriter(messages).job()),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text + "\n")


if __name__ == "__main__":
    main()
