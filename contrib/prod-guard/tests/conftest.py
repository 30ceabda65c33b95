import sys
from pathlib import Path

# The tests hand the module to the server as an object, so it need not be installed.
sys.path.insert(0, str(Path(__file__).parent.parent / "src"))
