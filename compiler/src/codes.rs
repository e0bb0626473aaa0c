//! The stable code of each kind of error that `bootpack` can end with. The problems of a spec have
//! their own list, in `spec/codes.rs`.

use bootpack_bundle::errors::ErrorCode;

bootpack_bundle::error_codes! {
    WRONG_ARGUMENTS = "wrong-arguments":
        "The flags do not go together, or do not suit this target. Change the command line as the message says.";
    BAD_TARGET = "bad-target":
        "The argument is not a stub, a spec, a deployment, a `gs://` URL or a folder in a store, or it cannot be read. Check the path.";
    NO_BUNDLES = "no-bundles":
        "The target leads to a folder with no such bundle. A name's folder is `STORE/DEPLOYMENT/NAME`; for what Terraform published, give the deployment's folder.";
    SEVERAL_BUNDLES = "several-bundles":
        "The target holds several bundles. Give a stub, or one bundle's URL from `bootpack history`.";
    NOT_DEPLOYED = "not-deployed":
        "The folder's Terraform state has no module of bootpack's, or the last apply did not publish its script. Deploy, and try again.";
    DEPLOYED_BY_TERRAFORM = "deployed-by-terraform":
        "`publish` would give a deployed module a second key. Publish an edit with `gcluster deploy -w`, and get its script with `bootpack stub`.";
    NO_SUCH_FILE = "no-such-file":
        "`inspect --file` names no file of the bundle, names several, or names a secret. `bootpack inspect` lists the files.";
    PROJECT_UNKNOWN = "project-unknown":
        "bootpack cannot tell which project the VMs are in. Pass `--project`.";
    INPUT_TOO_LARGE = "input-too-large":
        "A file or a reply is larger than its limit on the manual's page of limits. Check that the path names the file that you meant.";
    LOCAL_FILE = "local-file":
        "A file or folder on this machine cannot be read or written. The message has its path and the system's reason.";
    CANNOT_PRINT = "cannot-print":
        "Standard output cannot be written, for example because its disk is full. Send it elsewhere.";
    KEY_UNUSABLE = "key-unusable":
        "A key cannot be read or is of the wrong kind. Use an Ed25519 or P-256 key in PEM without a passphrase, or one version of a Cloud KMS key.";
    KEY_EXISTS = "key-exists":
        "`key new` never overwrites a file. Name another file.";
    KMS_REPLY_DAMAGED = "kms-reply-damaged":
        "Cloud KMS's replies kept failing their checksums. Check any proxy on the way, and try again.";
    VM_BINARY_UNUSABLE = "vm-binary-unusable":
        "There is no `bootpack-vm` to put in the bundle, or the one given is not a static Linux executable. Pass one with `--vm-binary`.";
    CANNOT_COMPILE = "cannot-compile":
        "The spec is valid, but no bundle can be made of it: it is over a limit of the format, or a source cannot be packed. The message says which.";
    DOWNLOAD_FAILED = "download-failed":
        "A remote `source` cannot be fetched. Check the URL, the network and the proxy. The next try goes on from where this one stopped.";
    RECORDING_FAILED = "recording-failed":
        "The run that `record` made in the sandbox did not succeed, so the pins file is as it was. Fix the step that failed.";
    BAD_RECORDING = "bad-recording":
        "The file is no recording, is damaged, is of a run that did not finish, or is of another bundle name or role. Record again, or choose the spec, `--module` and `--role` that the VM ran.";
    PRIVATE_REPLY = "private-reply":
        "A script fetched something with credentials, and a recording would let all readers of the bundle have it. Add its host to `live_hosts`, or pass `--allow-private HOST`.";
    RECORDED_REPLY_LOST = "recorded-reply-lost":
        "The bytes of a recorded reply are not in the cache or the store, and its server no longer gives them. Publish from the machine that recorded, or run `bootpack record SPEC --update`.";
    BAD_ARCHIVE = "bad-archive":
        "A `source` with `unpack` is no archive, is damaged, is over a limit, or has an entry that cannot be part of a folder. Use another archive, or carry it as a file and unpack it in a script.";
    SOURCE_CHANGED = "source-changed":
        "A source file changed during the upload. Publish again.";
    NO_CREDENTIALS = "no-credentials":
        "There are no usable Google credentials, or they have expired. Run `gcloud auth application-default login`, or renew the token.";
    OTHER_UNIVERSE = "other-universe":
        "The credentials or the environment name a universe domain other than `googleapis.com`, which bootpack does not support. Use a folder store there.";
    PERMISSION_DENIED = "permission-denied":
        "Google refused the call. Give your account the permission that the message names.";
    SCOPE_TOO_NARROW = "scope-too-narrow":
        "The token's access scopes do not cover the call. Sign in as a user, or give the VM the `cloud-platform` scope.";
    SERVICE_PERIMETER = "service-perimeter":
        "VPC Service Controls refused the call, and no role changes that. Work from inside the perimeter, or give its administrator the identifier in the message.";
    REQUESTER_PAYS = "requester-pays":
        "The bucket has Requester Pays on, which bootpack does not support. Turn it off, or use another bucket.";
    NOT_FOUND = "not-found":
        "Google has no such bucket, project or key. Check its name.";
    GOOGLE_REFUSED = "google-refused":
        "Google refused the call for the reason in the message, such as an organization policy.";
    GOOGLE_UNAVAILABLE = "google-unavailable":
        "Google could not be reached, or kept failing or throttling until the retries ran out. Check the network and any proxy, and try again.";
    BUCKET_SETTING_MISSING = "bucket-setting-missing":
        "To make a bucket, bootpack needs `project_id`, `deployment_name` and `region`. Set them, or name a store.";
    BUCKET_NAME_TAKEN = "bucket-name-taken":
        "Another project has a bucket of the name that bootpack would use. Make a bucket, and set `gcs_bucket_path`.";
    KEY_IN_PUBLIC_BUCKET = "key-in-public-bucket":
        "The bundle seems to hold a private key, and the bucket is public. Move the key to Secret Manager, or keep the bucket private.";
    STORE_ACCESS = "store-access":
        "An object of the store cannot be read, written or deleted. The message has its name and the reason.";
    STORE_CHANGED = "store-changed":
        "Someone else published, destroyed, locked or unlocked the name at the same time. See what they meant to do, then run the command again.";
    OBJECT_HELD = "object-held":
        "An object is under a hold that no bootpack lock made. Release it with `gcloud storage`, if it may go.";
    NAME_LOCKED = "name-locked":
        "The name is locked. Use `bootpack publish --relock`, or `bootpack unlock`.";
    LOCK_UNREADABLE = "lock-unreadable":
        "`lock.json` cannot be read, so the name counts as locked. Upgrade bootpack, or release the file's hold and delete it.";
    LOCK_INCOMPLETE = "lock-incomplete":
        "Some holds or deletion protections were not changed. Run the same command again.";
    NOT_CONFIRMED = "not-confirmed":
        "`destroy` removed nothing. Answer yes, or pass `--yes`.";
    LINK_OR_MOUNT = "link-or-mount":
        "bootpack never deletes through a link or across a mount. Give the real path, or unmount it.";
    BUNDLE_NOT_VERIFIED = "bundle-not-verified":
        "An object is missing or differs from what was signed, or the key or stub is not the bundle's. Do not trust the bundle. Its author can repair it by publishing again.";
    NO_SANDBOX = "no-sandbox":
        "`try` cannot make its sandbox on this machine, so nothing ran. The message says what would help.";
    BAD_IMAGE = "bad-image":
        "`try --image` needs a Linux system with bash: a folder, a tar archive of one, or what `docker save` writes. `--boot` also needs systemd in it.";
    SANDBOX_FAILED = "sandbox-failed":
        "The sandbox of `try` ended before it could report. The lines above the message have the cause.";
    MODULE_MISMATCH = "module-mismatch":
        "The Terraform module and `bootpack` are of different releases, or the command was not called by the module. Use both from one release.";
    PLAN_OUTDATED = "plan-outdated":
        "A source file, the key or bootpack changed between Terraform's plan and its apply. Plan again.";
    TOOLKIT_NOT_UNDERSTOOD = "toolkit-not-understood":
        "The folder is no checkout of the Cluster Toolkit, or its modules need something that this bootpack lacks. Use another version of either.";
    FOLDER_IN_USE = "folder-in-use":
        "`migrate` would have to overwrite something that it did not make. Name another folder.";
    UNEXPECTED_ERROR = "unexpected-error":
        "An error that has no code of its own. Please report it with its message.";
}

/// Gives an error a code if it has none, and leaves its message as it is.
pub fn or_code(code: &'static ErrorCode) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| match ErrorCode::of(&error) {
        Some(_) => error,
        None => code.error(format_args!("{error:#}")),
    }
}
