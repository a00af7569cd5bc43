"""Coverage-guided fuzzing: `python -m tests.fuzz TARGET SECONDS`. Needs atheris.

To see inside the compiled modules, first build a copy of the tree with
`CC="clang -fsanitize=fuzzer-no-link,array-bounds -fsanitize-trap=array-bounds"`, and run with
atheris's `ubsan_with_fuzzer.so` in `LD_PRELOAD`.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["qoemon"]):
    from tests.support.fuzz_targets import TARGETS

if len(sys.argv) != 3 or sys.argv[1] not in TARGETS:
    sys.exit(f"usage: python -m tests.fuzz {'|'.join(TARGETS)} SECONDS")
target, seeds = TARGETS[sys.argv[1]]
with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(seeds):
        Path(corpus, str(number)).write_bytes(seed)
    options = [f"-max_total_time={sys.argv[2]}", "-timeout=10", f"-artifact_prefix={corpus}-"]
    options.append("-rss_limit_mb=8192")  # each run drops an engine, whose cycles nothing collects
    atheris.Setup([sys.argv[0], corpus, *options], target)
    atheris.Fuzz()
