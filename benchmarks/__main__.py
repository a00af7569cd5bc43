"""`python -m benchmarks [NAME]...` runs these benchmarks, or all of them."""

import importlib
import sys

NAMES = ("idle", "analyze", "reports", "capture", "picture", "picture_budget")

chosen = sys.argv[1:] or NAMES
if unknown := set(chosen) - set(NAMES):
    sys.exit(f"no benchmark is called {unknown.pop()}: there are {', '.join(NAMES)}")
del sys.argv[1:]
for name in chosen:
    print(f"\n## {name}\n", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
