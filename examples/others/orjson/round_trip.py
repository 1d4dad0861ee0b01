"""Loads the extension from the folder that is given, and holds it against Python's own json."""

import json
import sys
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

(library,) = Path(sys.argv[1]).glob("*orjson.*")
orjson = module_from_spec(spec_from_loader("orjson", ExtensionFileLoader("orjson", str(library))))
records = [{"n": n, "root": n**0.5, "text": f"né{n}\n", "list": [None, n % 2 == 0]} for n in range(1000)]
orjson.__loader__.exec_module(orjson)
assert orjson.loads(json.dumps(records)) == records
assert json.loads(orjson.dumps(records)) == records
print(len(records), "records agree")
