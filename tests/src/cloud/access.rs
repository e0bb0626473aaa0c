//! Who may do what: tokens, scopes and roles.

use std::collections::HashMap;

use serde_json::Value;

use super::http::Request;
use super::reply::{Refusal, Reply};
use super::{PROJECT_NUMBER, World};

pub const AUTHOR: &str = "user:author@example.com";
pub const VIEWER: &str = "user:viewer@example.com";
pub const VM_ACCOUNT: &str = "serviceAccount:node@demo.iam.gserviceaccount.com";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Writes log entries, and reaches no other API here.
    Logging,
    /// What a VM has by default: it reads Cloud Storage and writes log entries.
    VmDefault,
    StorageReadOnly,
    StorageReadWrite,
    /// Reads Cloud Storage and log entries, and reaches no other API here.
    CloudPlatformReadOnly,
    CloudPlatform,
}

impl Scope {
    pub(super) fn url(self) -> String {
        let name = match self {
            Self::Logging => "logging.write",
            Self::VmDefault | Self::StorageReadOnly => "devstorage.read_only",
            Self::StorageReadWrite => "devstorage.read_write",
            Self::CloudPlatformReadOnly => "cloud-platform.read-only",
            Self::CloudPlatform => "cloud-platform",
        };
        format!("https://www.googleapis.com/auth/{name}")
    }

    pub(super) fn urls(self) -> Vec<String> {
        [self.url()]
            .into_iter()
            .chain((self == Self::VmDefault).then(|| Self::Logging.url()))
            .collect()
    }

    fn covers(self, permission: &str) -> bool {
        let verb = permission.strip_prefix("storage.").and_then(|rest| rest.rsplit('.').next());
        match self {
            Self::Logging => permission == "logging.logEntries.create",
            Self::VmDefault => {
                Self::StorageReadOnly.covers(permission) || Self::Logging.covers(permission)
            }
            Self::StorageReadOnly => matches!(verb, Some("get" | "list")),
            Self::CloudPlatformReadOnly => {
                Self::StorageReadOnly.covers(permission) || permission == "logging.logEntries.list"
            }
            Self::StorageReadWrite => matches!(verb, Some("get" | "list" | "create" | "delete")),
            Self::CloudPlatform => true,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// [`AUTHOR`] starts with it.
    Owner,
    /// [`VIEWER`] and [`VM_ACCOUNT`] start with it.
    ObjectViewer,
    ObjectAdmin,
    /// [`VM_ACCOUNT`] starts with it.
    SecretAccessor,
    ComputeViewer,
    /// [`VM_ACCOUNT`] starts with it.
    LogWriter,
}

impl Role {
    fn named(name: &str) -> Option<Self> {
        match name {
            "roles/storage.admin" => Some(Self::Owner),
            "roles/storage.objectViewer" => Some(Self::ObjectViewer),
            "roles/storage.objectAdmin" => Some(Self::ObjectAdmin),
            _ => None,
        }
    }

    fn grants(self, permission: &str) -> bool {
        match self {
            Self::Owner => true,
            Self::ObjectViewer => {
                matches!(permission, "storage.objects.get" | "storage.objects.list")
            }
            Self::ObjectAdmin => permission.starts_with("storage.objects."),
            Self::SecretAccessor => permission == "secretmanager.versions.access",
            Self::LogWriter => permission == "logging.logEntries.create",
            Self::ComputeViewer => {
                permission.starts_with("compute.")
                    && (permission.contains(".get") || permission.ends_with(".list"))
            }
        }
    }
}

pub(super) struct Access {
    pub tokens: HashMap<String, (String, Scope)>,
    /// Service accounts' public RSA keys, by member.
    pub account_keys: HashMap<String, Vec<u8>>,
    pub project_roles: HashMap<String, Vec<Role>>,
}

impl Default for Access {
    fn default() -> Self {
        let roles = [
            (AUTHOR.to_owned(), vec![Role::Owner]),
            (VIEWER.to_owned(), vec![Role::ObjectViewer]),
            (
                VM_ACCOUNT.to_owned(),
                vec![Role::ObjectViewer, Role::SecretAccessor, Role::LogWriter],
            ),
        ];
        Self { tokens: HashMap::new(), account_keys: HashMap::new(), project_roles: roles.into() }
    }
}

impl World {
    /// Checks a permission on the project.
    pub(super) fn allow(&self, request: &Request, permission: &str) -> Result<(), Reply> {
        self.decide(request, permission, |member| self.project_grants(member, permission))
    }

    /// Checks a permission on a bucket, or on one object of it.
    pub(super) fn allow_in(
        &self,
        request: &Request,
        permission: &str,
        bucket: &str,
        object: Option<&str>,
    ) -> Result<(), Reply> {
        let Some(found) = self.buckets.get(bucket) else {
            self.decide(request, permission, |_| true)?;
            return Err(Reply::error(404, "notFound", "The specified bucket does not exist."));
        };
        if found.behind_perimeter {
            return Err(Refusal::ServicePerimeter.reply());
        }
        if found.resource["billing"]["requesterPays"] == true
            && request.param("userProject").is_none()
        {
            // Whoever may bill the bucket's own project need not name one.
            let may_bill = self.allow(request, "resourcemanager.projects.createBillingAssignment");
            may_bill.map_err(|_| Refusal::RequesterPays.reply())?;
        }
        let mut resource = format!("projects/_/buckets/{bucket}");
        resource.extend(object.map(|name| format!("/objects/{name}")));
        self.decide(request, permission, |member| {
            (found.project_number == PROJECT_NUMBER && self.project_grants(member, permission))
                || found.bindings.iter().any(|it| binds(it, member, permission, &resource))
        })
    }

    fn project_grants(&self, member: Option<&str>, permission: &str) -> bool {
        let roles = member.and_then(|member| self.access.project_roles.get(member));
        roles.is_some_and(|roles| roles.iter().any(|role| role.grants(permission)))
    }

    fn decide(
        &self,
        request: &Request,
        permission: &str,
        granted: impl Fn(Option<&str>) -> bool,
    ) -> Result<(), Reply> {
        let denied = |who: &str| {
            format!(
                "{who} does not have {permission} access to the resource. \
                 Permission '{permission}' denied on resource (or it may not exist)."
            )
        };
        let Some(header) = request.header("authorization") else {
            let refusal = || Reply::error(401, "required", denied("Anonymous caller"));
            return granted(None).then_some(()).ok_or_else(refusal);
        };
        let token = header.strip_prefix("Bearer ").and_then(|token| self.bearer_of(token));
        let (member, scope) =
            token.ok_or_else(|| Reply::error(401, "authError", "Invalid Credentials"))?;
        if !scope.covers(permission) {
            return Err(if permission.starts_with("storage.") {
                Refusal::MissingScope.reply()
            } else {
                let message = "Request had insufficient authentication scopes.";
                Reply::error(403, "insufficientPermissions", message)
            });
        }
        let refusal = || Reply::error(403, "forbidden", denied(email(&member)));
        granted(Some(&member)).then_some(()).ok_or_else(refusal)
    }
}

pub(super) fn email(member: &str) -> &str {
    member.split_once(':').map_or(member, |(_, email)| email)
}

fn binds(binding: &Value, member: Option<&str>, permission: &str, resource: &str) -> bool {
    let includes = |listed: &Value| match listed.as_str() {
        Some("allUsers") => true,
        Some("allAuthenticatedUsers") => member.is_some(),
        listed => listed == member,
    };
    // The one kind of condition that is understood here. Any other never holds.
    let holds = |expression: &str| {
        let prefix = expression.strip_prefix("resource.name.startsWith(");
        prefix.is_some_and(|prefix| resource.starts_with(prefix.trim_matches(['"', '\'', ')'])))
    };
    binding["role"].as_str().and_then(Role::named).is_some_and(|role| role.grants(permission))
        && binding["members"].as_array().is_some_and(|members| members.iter().any(includes))
        && binding["condition"]["expression"].as_str().is_none_or(holds)
}
