//! The stable code of each kind of problem that a spec can have.

bootpack_bundle::error_codes! {
    INVALID_SPEC = "invalid-spec":
        "The spec has errors, each printed with its own code. Fix those.";
    UNREADABLE_SPEC = "unreadable-spec":
        "The spec or the deployment file cannot be opened, or is not UTF-8 or UTF-16 text. Check its path, and save it as UTF-8.";
    SPEC_SYNTAX = "spec-syntax":
        "The file is not well-formed YAML, JSON or HCL. Fix the line that the message shows.";
    SPEC_OVER_LIMIT = "spec-over-limit":
        "A file or value is larger, or nested deeper, than a limit on the manual's page of limits. Move large content into files and name them with `source`.";
    SPEC_FLAG = "spec-flag":
        "`--vars`, `--set` or `--module` has the wrong form, or does not apply to this file. Write it as the message says.";
    DUPLICATE_KEY = "duplicate-key":
        "A key, constraint or module id is given twice. Keep one of the two.";
    UNKNOWN_SETTING = "unknown-setting":
        "No setting has this name. Correct its spelling or its indentation.";
    REMOVED_SETTING = "removed-setting":
        "The Cluster Toolkit removed this setting. Use the one that the message names.";
    UNKNOWN_KEY = "unknown-key":
        "A runner, option or blueprint has a key that bootpack does not know. Correct it or remove it.";
    MISSPELT_RESTRICTION = "misspelt-restriction":
        "A runner's key looks like `roles`, `stage` or `run`, misspelt. If it were ignored, the runner would run where or when it was not meant to. Correct it.";
    MISSING_KEY = "missing-key":
        "A key that is required, or that another key depends on, is missing. Add it.";
    WRONG_TYPE = "wrong-type":
        "A value is a list, a mapping or text where another of those is needed. Check its indentation and quotes.";
    INVALID_VALUE = "invalid-value":
        "A value breaks the rule of its setting. Write it as the hint says.";
    CONFLICTING_KEYS = "conflicting-keys":
        "Two keys, or their values, exclude each other. Keep one of them.";
    NO_EFFECT = "no-effect":
        "A key or variable changes nothing in this spec. Remove it, or add what it depends on.";
    OPEN_VALUE = "open-value":
        "A value is not known before deployment. Give it with `--vars` or `--set`, or deploy through the Terraform module.";
    BAD_EXPRESSION = "bad-expression":
        "An expression cannot be evaluated. Correct it, or escape it if it is meant as text.";
    UNQUOTED_NUMBER = "unquoted-number":
        "Other YAML tools read this number differently from how it is typed. Put it in quotes.";
    TERRAFORM_TYPE = "terraform-type":
        "bootpack reads this form of a value, but the Terraform module's input does not take it. Write it as the hint says.";
    UNKNOWN_MODULE = "unknown-module":
        "The blueprint has no such module, or no startup-script module. Correct the id, or name the module with `--module`.";
    SEVERAL_MODULES = "several-modules":
        "The blueprint has several startup-script modules. Pick one with `--module`.";
    UNSEEN_OUTPUTS = "unseen-outputs":
        "bootpack cannot tell which settings a module in `use` fills. If it fills any, pass them with `--set`.";
    PACKER_NEEDS_IMAGE_STAGE = "packer-needs-image-stage":
        "A module's script goes to Packer, but is made for booting VMs. Add `bundle_stage: image` to that module's settings.";
    UNKNOWN_ROLE = "unknown-role":
        "No runner names the role that `--role` or `bundle_role` chose. Correct the role.";
    ROLE_NOT_CHOSEN = "role-not-chosen":
        "Runners that have `roles` are left out, because no role was chosen. Pass `--role`, or set `bundle_role`.";
    NO_APT_KEY = "no-apt-key":
        "A playbook uses `apt_key`, and a system of `base` has no apt-key. Put the key into /etc/apt/keyrings with `get_url`, and name it in the source with `signed-by`.";
    SOURCE_MISSING = "source-missing":
        "A local file or folder does not exist. A relative path starts at the spec's folder.";
    SOURCE_UNUSABLE = "source-unusable":
        "A local file cannot be read, is a pipe or device, or has a name that is not UTF-8. Fix it, or move it out of the folder.";
    BAD_PINS_FILE = "bad-pins-file":
        "The pins file cannot be read or written, or is not as `bootpack pin` wrote it. Repair it, as after a merge conflict, or remove it and run `bootpack pin`.";
    NOT_PINNED = "not-pinned":
        "A URL has no pin, so nothing says which bytes it must give. Run `bootpack pin` on the spec, or give the runner a `sha256`.";
    PIN_MISMATCH = "pin-mismatch":
        "A file does not have the SHA-256 that it is pinned to. Find out why it changed. If the new file is right, run `bootpack pin SPEC --update URL`, or change `sha256`.";
    NOT_RECORDED = "not-recorded":
        "`script_downloads` is `pinned`, and the pins file has no recording of this bundle name and role. Run `bootpack record` on the spec.";
    OLD_RECORDING = "old-recording":
        "A recording is over 90 days old, and pinned VMs get no fix that came out after it. Run `bootpack record SPEC --update`.";
    UNPINNED_DOWNLOAD = "unpinned-download":
        "A script downloads a fixed URL by itself, so the signature does not cover the file. Add the runner that the hint shows, and have the script read its file.";
    DANGLING_LINK = "dangling-link":
        "A link in a folder `source` leads to nothing that the bundle carries. Links are copied as links: replace it with the file, or make sure that the VM has its target.";
    BAD_DESTINATION = "bad-destination":
        "A file cannot be written at this destination, or not at the place that it seems to name. Give a file's absolute path.";
    DESTINATION_CLASH = "destination-clash":
        "Two runners write the same path, or one writes inside the other's file. Give each its own destination.";
    FOLDER_MODE = "folder-mode":
        "The `mode` of a folder `source` applies to the folder itself, and this one would keep users out of it. Add the `x` bits, or remove `mode`.";
    SCRIPT_SYNTAX = "script-syntax":
        "`bash -n` finds a syntax error in a script. Fix the line that the message names.";
    BAD_SHEBANG = "bad-shebang":
        "Linux cannot start the interpreter as the script's `#!` line names it. Write the line as the hint says.";
    SCRIPT_ENCODING = "script-encoding":
        "A script has Windows line endings or a byte order mark, or is not text. Save it as UTF-8 with Unix line endings.";
    FOLDED_SCRIPT = "folded-script":
        "YAML joins the script's lines, so its commands become part of a comment. Start it with `content: |`.";
    BAD_PLAYBOOK = "bad-playbook":
        "A playbook is not a YAML list of plays, or has no play for this host. Start it with `- hosts: localhost`.";
    ANSIBLE_NOT_INSTALLED = "ansible-not-installed":
        "A runner needs Ansible, and nothing installs it. Set `install_ansible: true`, unless the image has it.";
    SECRET_IN_IMAGE = "secret-in-image":
        "A secret file is never baked into an image. Give its runner `stage: boot`, or a bare name as its destination.";
    SIGNING_KEY_IN_BUNDLE = "signing-key-in-bundle":
        "The bundle would carry a key that signs bundles, so every reader of the store could sign. Move the key out of the runner's file or folder.";
    PRIVATE_KEY_IN_BUNDLE = "private-key-in-bundle":
        "The bundle seems to carry a private key, which every reader of the store could use. Keep it in Secret Manager, and fetch it with `secret`.";
    ARCHITECTURE_NOT_BUILT = "architecture-not-built":
        "`constraints` ask for an architecture that this build of bootpack has no `bootpack-vm` for. Pass one with `--vm-binary`.";
    PROXY_PASSWORD = "proxy-password":
        "Every reader of the store or of a VM's metadata can read the proxy's password. Let the proxy admit VMs by address instead.";
    UNPROTECTED_MIRROR = "unprotected-mirror":
        "Packages or their signing key come over plain HTTP with nothing to check them against. Use HTTPS, or a key that is already on the VM.";
}
