"""Run the benchmarks: all of them, or those named, such as `python tests/benchmarks peer core`."""

import importlib
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))

known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
chosen, sys.argv[1:] = sys.argv[1:] or known, []
if unknown := set(chosen) - set(known):
    sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. There are: {', '.join(known)}.")
for name in chosen:
    print(f"\n## {name}", flush=True)
    importlib.import_module(f"bench_{name}").main()
