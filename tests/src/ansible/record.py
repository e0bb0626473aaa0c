"""A callback for Ansible, which appends each task's line and result to a file."""

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "record"

    def record(self, result, word):
        if result._task.action == "gather_facts":
            return
        line = result._task.get_path().rsplit(":", 1)[-1]
        with open("/run/ansible-results", "a", encoding="utf-8") as results:
            results.write(f"line {line}: {word}\n")

    def v2_runner_on_ok(self, result):
        self.record(result, "changed" if result.is_changed() else "ok")

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.record(result, "ignored" if ignore_errors else "failed")
