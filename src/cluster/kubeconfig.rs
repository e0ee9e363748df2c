//! Reads kubeconfigs as kubectl does. Only the entries that the chosen context names have to make
//! sense, whereas kube's own reader refuses a file in which any entry is incomplete.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use kube::config::{AuthInfo, Cluster};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;

/// The documents of one or more files. Where several define a name, the first wins.
#[derive(Default)]
pub(super) struct Kubeconfig(Vec<Document>);

struct Document {
    content: Value,
    /// What its paths are relative to.
    folder: PathBuf,
}

impl Kubeconfig {
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let bytes = std::fs::read(path).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => format!(
                "the kubeconfig {name} does not exist: name one that does, or set KUBECONFIG"
            ),
            _ => format!("cannot read the kubeconfig {name}: {cause}"),
        })?;
        // Absolute, so that the files it names are still found after the host changes directory.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self::parse(&bytes, path.parent().unwrap_or(&path))
            .map_err(|cause| format!("{name} is not a valid kubeconfig: {cause}"))
    }

    /// Merges the files that `$KUBECONFIG` lists, and skips those that do not exist.
    pub fn read_listed(paths: &[PathBuf]) -> Result<Self, String> {
        let present = Vec::from_iter(paths.iter().filter(|p| p.try_exists().unwrap_or(true)));
        if present.is_empty() {
            return Err(format!(
                "no file that KUBECONFIG names exists ({paths:?}): correct or unset it"
            ));
        }
        let mut merged = Self::default();
        for path in present {
            merged.0.extend(Self::read(path)?.0);
        }
        Ok(merged)
    }

    pub fn parse(mut bytes: &[u8], folder: &Path) -> Result<Self, String> {
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let documents = serde_saphyr::read_with_options(&mut bytes, options).map(|content| {
            let mut content = Value::Object(content.map_err(first_line)?);
            drop_blanks(&mut content);
            let folder = folder.to_owned();
            Ok(Document { content, folder })
        });
        documents.collect::<Result<_, String>>().map(Self)
    }

    /// The cluster and the user of a context, by default the current one.
    pub fn select(&self, context: Option<&str>) -> Result<(Cluster, AuthInfo), String> {
        let known = Vec::from_iter(self.entries("contexts").map(|(it, _)| text(&it["name"])));
        let mut current = self
            .0
            .iter()
            .filter_map(|it| it.content.get("current-context"));
        let name = context.map(str::to_owned).or(current.next().map(text));
        let name = name.filter(|name| !name.is_empty()).ok_or_else(|| {
            format!("no current-context is set: name one of the contexts {known:?}")
        })?;
        let (context, _) = self
            .find("context", &name)
            .ok_or_else(|| format!("there is no context {name:?}: name one of {known:?}"))?;
        let named = |kind: &str| {
            let whose = text(&context[kind]);
            self.find(kind, &whose).ok_or_else(|| {
                format!("the context {name:?} names the {kind} {whose:?}, which is not defined")
            })
        };
        let cluster = cluster(named("cluster")?)?;
        match context.get("user") {
            Some(_) => Ok((cluster, user(named("user")?)?)),
            None => Ok((cluster, AuthInfo::default())),
        }
    }

    fn entries<'a>(&'a self, list: &str) -> impl Iterator<Item = (&'a Value, &'a Path)> {
        self.0.iter().flat_map(move |document| {
            let entries = document.content[list].as_array().into_iter().flatten();
            entries.map(|entry| (entry, document.folder.as_path()))
        })
    }

    fn find(&self, kind: &str, name: &str) -> Option<(&Value, &Path)> {
        self.entries(&format!("{kind}s"))
            .find(|(entry, _)| text(&entry["name"]) == name)
            .map(|(entry, folder)| (&entry[kind], folder))
    }
}

fn cluster((entry, folder): (&Value, &Path)) -> Result<Cluster, String> {
    let mut cluster: Cluster = convert("cluster", entry)?;
    resolve(folder, &mut cluster.certificate_authority);
    Ok(cluster)
}

fn user((entry, folder): (&Value, &Path)) -> Result<AuthInfo, String> {
    let mut user: AuthInfo = convert("user", entry)?;
    resolve(folder, &mut user.client_certificate);
    resolve(folder, &mut user.client_key);
    resolve(folder, &mut user.token_file);
    // A bare command is looked up on PATH.
    if let Some(exec) = &mut user.exec
        && exec.command.as_ref().is_some_and(|it| it.contains('/'))
    {
        resolve(folder, &mut exec.command);
    }
    Ok(user)
}

fn resolve(folder: &Path, path: &mut Option<String>) {
    if let Some(path) = path {
        *path = folder.join(&*path).display().to_string();
    }
}

/// Goes through YAML again, which lets an unquoted number stand for text.
fn convert<T: DeserializeOwned>(kind: &str, entry: &Value) -> Result<T, String> {
    let fields = entry.as_object().cloned().unwrap_or_else(Map::new);
    serde_saphyr::from_str(&Value::Object(fields).to_string())
        .map_err(|error| format!("the context's {kind} is not valid: {}", first_line(error)))
}

/// The parser quotes the lines around a mistake, which may hold a token.
fn first_line(error: serde_saphyr::Error) -> String {
    let text = error.to_string();
    text.lines().next().unwrap_or_default().to_owned()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// To kubectl, a field that is null or empty is absent.
fn drop_blanks(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_blanks),
        // An extension is a plugin's own data.
        Value::Object(fields) => fields.retain(|key, field| {
            key == "extension" || {
                drop_blanks(field);
                !field.is_null() && field != ""
            }
        }),
        _ => {}
    }
}
