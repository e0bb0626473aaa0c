//! The codes of the errors that `bootpack-vm` and the stub report.

bootpack_bundle::error_codes! {
    NOT_ROOT = "not-root": "The command or the start-up script must run as root.";
    NO_EXECUTABLE = "no-executable": "The bundle has no `bootpack-vm` for this processor, or the stub could not store or start it. The message says which.";
    METADATA_UNAVAILABLE = "metadata-unavailable": "The metadata server did not answer, or gave no token or instance id.";
    STORE_UNREACHABLE = "store-unreachable": "The bundle's store did not answer in time. A VM without an external address needs Private Google Access or Cloud NAT.";
    STORE_DENIED = "store-denied": "The store refused the VM. The message names the role, scope or policy that is in the way.";
    STORE_MISSING = "store-missing": "An object of the bundle is not in the store. Publish the bundle again.";
    NOT_SIGNED_BYTES = "not-signed-bytes": "An object in the store differs from what was signed, so it was not used. Publish the bundle again, and find out who changed it.";
    NEWER_FORMAT = "newer-format": "A newer bootpack wrote the bundle or the state on this machine. Publish with a newer bootpack.";
    STATE_UNUSABLE = "state-unusable": "A file of bootpack's own under `/var/lib/bootpack` or `/run/bootpack` cannot be read or written. The disk may be full.";
    RUN_LOCKED = "run-locked": "Another run of the same bundle did not end within an hour.";
    NESTED_TOO_DEEP = "nested-too-deep": "Start-up scripts are nested past the limit. One of them probably runs itself.";
    MACHINE_UNSUITABLE = "machine-unsuitable": "The machine does not meet the bundle's `base` or `constraints`, so nothing ran.";
    SECRET_UNAVAILABLE = "secret-unavailable": "A secret could not be fetched, or cannot be used in the way that the runner asks.";
    FILE_NOT_WRITTEN = "file-not-written": "A file or folder could not be put in place. What was there before is unchanged.";
    FILE_TASK_FAILED = "file-task-failed": "A compiled task for a file, archive, mount or kernel setting could not be done. The message says what is in the way.";
    UNKNOWN_ACCOUNT = "unknown-account": "The machine lacks the runner's `owner` or `group`. Create it in an earlier runner.";
    PROGRAM_NOT_STARTED = "program-not-started": "A script's interpreter, or a program that a step needs, could not be started.";
    SCRIPT_FAILED = "script-failed": "A script or playbook ended with a status other than 0. `bootpack-vm logs STEP` shows its output.";
    TASK_FAILED = "task-failed": "A task of a compiled playbook failed. The message has its line, and `bootpack-vm logs STEP` shows its output.";
    NO_HOST_MATCHED = "no-host-matched": "No play of a playbook is for this machine, so nothing ran. Write `hosts: localhost` or `hosts: all`.";
    CONFIG_REFUSED = "config-refused": "The program that reads a configuration file refused the new one, so the old one was kept.";
    GOAL_NOT_REACHED = "goal-not-reached": "The installer of a built-in option ended, but what it installs does not work.";
    PACKAGES_FAILED = "packages-failed": "apt or dnf could not change packages, repositories or keys as an option or a task asks. The message has its reason.";
    PACKAGES_UNSUITABLE = "packages-unsuitable": "An option has no packages for this operating system, or cannot be installed beside what is there. The message says what to change.";
    PACKAGE_MANAGER_BUSY = "package-manager-busy": "Another process held a lock of apt or dnf for too long. The message names it.";
    REPOSITORY_KEY_UNUSABLE = "repository-key-unusable": "A repository's signing key could not be fetched, or is not the pinned one. If the vendor has a new key, name it in `package_mirrors`.";
    INSECURE_REDIRECT = "insecure-redirect": "An `https://` URL of a key or release package redirects to plain HTTP. Correct the server, or name another URL in `package_mirrors`.";
    UNIT_FAILED = "unit-failed": "systemd could not change a unit, or does not know it. The step's log has the unit's last lines.";
    ACCOUNT_NOT_CHANGED = "account-not-changed": "A task could not create, change or remove a user or group. The message has the reason.";
    LOCAL_SSD_FAILED = "local-ssd-failed": "The local SSDs could not be read, assembled, formatted or mounted.";
    LOCAL_SSD_HAS_DATA = "local-ssd-has-data": "A local SSD holds something that may be data, so nothing was written. To discard it, stop and start the VM.";
    LOCAL_SSD_MOUNTPOINT_TAKEN = "local-ssd-mountpoint-taken": "Something else is mounted at or below the local SSDs' mountpoint. Unmount it, or choose another mountpoint.";
    UNDO_FAILED = "undo-failed": "An option that the bundle no longer sets could not be undone.";
    TIMED_OUT = "timed-out": "A step ran past its `timeout`, and its processes were ended.";
    INTERRUPTED = "interrupted": "A signal, a kill or a shutdown ended the run. Run the start-up script again.";
    STEPS_NOT_RUN = "steps-not-run": "Some steps have not succeeded in this boot. `bootpack-vm rerun --from STEP` runs them.";
    REBOOT_UNDER_SLURM = "reboot-under-slurm": "A step needs a reboot, after which Slurm would not go on. Bake the step into the image.";
    REBOOT_LOOP = "reboot-loop": "A step rebooted the machine three times in a row, so it was stopped.";
    REBOOT_FAILED = "reboot-failed": "A reboot was needed, but the machine did not go down.";
    NO_SUCH_STEP = "no-such-step": "No step or bundle on this machine has that name, or several do.";
    OUTPUT_FAILED = "output-failed": "A command of `bootpack-vm` could not write its result.";
    VM_BUG = "vm-bug": "`bootpack-vm` met a fault of its own. Report it, with the archive that `bootpack-vm collect` writes.";
}
