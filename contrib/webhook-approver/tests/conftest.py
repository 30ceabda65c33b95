import sys
from pathlib import Path

# The tests hand the module to the server themselves, so it need not be installed.
sys.path.insert(0, str(Path(__file__).parents[1] / "src"))
