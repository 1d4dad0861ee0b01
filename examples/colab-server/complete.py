"""Asks the server on a port for a completion."""

import json
import sys
import urllib.request

question = {"prompt": "Once upon a time", "n_predict": 8, "ignore_eos": True}
with urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[1]}/completion", json.dumps(question).encode()) as reply:
    answer = json.load(reply)
print(f"{answer['tokens_predicted']} tokens: {answer['content']}")
