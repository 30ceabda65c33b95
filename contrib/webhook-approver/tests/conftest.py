import sys
from pathlib import Path

# The tests pass the plugin's module directly to the server, so it doesn't need to be installed.
sys.path.insert(0, str(Path(__file__).parents[1] / "src"))
