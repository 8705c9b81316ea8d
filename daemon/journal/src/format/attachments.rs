//! The parts of a version that most versions lack. They take one byte if all are absent.

use serde::{Deserialize, Serialize};

use super::BlobRef;

/// The optional parts of a version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "StoredAttachments", into = "StoredAttachments")]
pub struct Attachments {
    /// The audit log of the fix that wrote this version. It contains file content, so it expires with the version.
    pub audit_log: Option<BlobRef>,
    pub metadata: FileMetadata,
    /// The file was modified while it was read, so the content can be a mix of two states.
    pub is_torn: bool,
}

/// The owner and the extended attributes of a path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileMetadata {
    /// The user ID and the group ID, or `None` if both are the daemon's.
    pub owner: Option<(u32, u32)>,
    /// The name and value of each extended attribute, including ACLs, sorted by name.
    pub attributes: Vec<(Vec<u8>, Vec<u8>)>,
}

/// The first two variants have the encoding of format 1's `Option<BlobRef>`.
#[derive(Serialize, Deserialize)]
enum StoredAttachments {
    None,
    AuditLog(BlobRef),
    All(Option<BlobRef>, FileMetadata, bool),
}

impl FileMetadata {
    pub fn is_empty(&self) -> bool {
        self.owner.is_none() && self.attributes.is_empty()
    }
}

impl From<Attachments> for StoredAttachments {
    fn from(value: Attachments) -> Self {
        if value.metadata.is_empty() && !value.is_torn {
            value.audit_log.map_or(Self::None, Self::AuditLog)
        } else {
            Self::All(value.audit_log, value.metadata, value.is_torn)
        }
    }
}

impl From<StoredAttachments> for Attachments {
    fn from(value: StoredAttachments) -> Self {
        match value {
            StoredAttachments::None => Self::default(),
            StoredAttachments::AuditLog(blob) => Self::from(Some(blob)),
            StoredAttachments::All(audit_log, metadata, is_torn) => Self {
                audit_log,
                metadata,
                is_torn,
            },
        }
    }
}

impl From<Option<BlobRef>> for Attachments {
    fn from(audit_log: Option<BlobRef>) -> Self {
        Self {
            audit_log,
            ..Self::default()
        }
    }
}
