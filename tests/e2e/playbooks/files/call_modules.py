"""Runs Ansible's own modules for the tasks on standard input, and prints each result.

A process for each task, as ansible-playbook starts one, would be a hundred times slower.
"""

import contextlib
import importlib
import io
import json
import sys
from collections.abc import Iterator
from typing import Any

from ansible.module_utils import basic

try:
    from ansible.module_utils.testing import patch_module_args
except ImportError:  # Before ansible-core 2.19.

    @contextlib.contextmanager
    def patch_module_args(arguments: dict[str, Any]) -> Iterator[None]:
        basic._ANSIBLE_ARGS = json.dumps({"ANSIBLE_MODULE_ARGS": arguments}).encode()
        yield


def result_of(module: str, arguments: dict[str, Any]) -> str:
    output = io.StringIO()
    with patch_module_args(arguments), contextlib.redirect_stdout(output):
        try:
            importlib.import_module(f"ansible.modules.{module}").main()
        except SystemExit:
            pass
        except (IndexError, UnicodeError):
            return "ignored"
    result = json.loads(output.getvalue())
    if result.get("failed"):
        return "ignored"
    return "changed" if result["changed"] else "ok"


for task in json.load(sys.stdin):
    for name, given in task.items():
        print(result_of(name, given))
