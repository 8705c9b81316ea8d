//! Recognizes the files that hold a user's credentials, which are never stored.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// The time after which the symlinks among the stores are resolved again.
const CACHE_LIFETIME: Duration = Duration::from_secs(1);

/// Relative to a home directory.
const CREDENTIAL_STORES: [&str; 28] = [
    ".ssh",
    ".aws",
    ".gnupg",
    ".azure",
    ".oci",
    ".kube",
    ".docker/config.json",
    ".netrc",
    ".pgpass",
    ".my.cnf",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
    ".vault-token",
    ".password-store",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/rclone",
    ".local/share/keyrings",
    "Library/Keychains",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
];

/// The credential stores of one home directory, including the targets of those that are symlinks.
#[derive(Default)]
pub struct CredentialStores(Vec<PathBuf>);

impl CredentialStores {
    /// `home` must be resolved.
    pub fn new(home: &Path) -> Self {
        Self(
            CREDENTIAL_STORES
                .iter()
                .map(|name| home.join(name))
                .flat_map(|path| {
                    // Most stores do not exist, and resolving one takes a system call for each component.
                    let target = path.exists().then(|| path.canonicalize().ok()).flatten();
                    target.into_iter().chain([path])
                })
                .collect(),
        )
    }

    /// Returns the stores in the home directory of the daemon's user.
    pub fn load_for_user() -> Arc<Self> {
        static CACHE: Mutex<Option<(Instant, Arc<CredentialStores>)>> = Mutex::new(None);
        let mut cache = CACHE.lock();
        cache.take_if(|(load_time, _)| load_time.elapsed() > CACHE_LIFETIME);
        let (_, stores) = cache.get_or_insert_with(|| {
            let home = env::home_dir().map(|home| home.canonicalize().unwrap_or(home));
            let stores = home.map(|home| Self::new(&home)).unwrap_or_default();
            (Instant::now(), Arc::new(stores))
        });
        stores.clone()
    }

    /// `path` must be normalized. A scan calls this for each entry, so it compares bytes instead of components.
    pub fn contains_path(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        self.0.iter().any(|store| {
            let suffix = path.strip_prefix(store.as_os_str().as_encoded_bytes());
            matches!(suffix, Some([] | [b'/', ..]))
        })
    }

    /// Returns whether a copy of `path` can contain credentials.
    pub fn overlaps_path(&self, path: &Path) -> bool {
        self.contains_path(path)
            || self
                .0
                .iter()
                .any(|store| store.starts_with(path) && store.exists())
    }
}
