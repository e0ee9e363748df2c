//! The code that the smoke test runs, and the Fission objects that serve it.

use std::{fs::File, io::Read, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::args::Language;

/// The name of each object.
pub const NAME: &str = "smoke";
/// The same for a second function, whose pod a NetworkPolicy cuts off.
pub const SEALED: &str = "sealed";
/// Fission refuses more in a Package.
const MAX_CODE_BYTES: u64 = 256 << 10;

pub struct Code {
    bytes: Vec<u8>,
    /// What it answers, if it is ours. This tells its 200 from that of a trigger which takes every path.
    pub answer: Option<String>,
}

impl Code {
    pub fn hello(language: Language, namespace: &str) -> Self {
        let answer = format!("hello from {namespace}");
        let source = match language {
            Language::Python => format!("def main():\n    return \"{answer}\"\n"),
            Language::Node => {
                format!("module.exports = async () => ({{status: 200, body: \"{answer}\"}});\n")
            }
        };
        Self {
            bytes: source.into_bytes(),
            answer: Some(answer),
        }
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MAX_CODE_BYTES + 1).read_to_end(&mut bytes));
        let cause = match read {
            Err(error) => format!("{error}; name a file that holds the function"),
            Ok(0) => "it is empty; name a file that holds the function".to_owned(),
            Ok(size) if size as u64 > MAX_CODE_BYTES => {
                "it is over 256 KiB, the most that Fission takes in a Package; use a smaller function".to_owned()
            }
            Ok(_) => return Ok(Self { bytes, answer: None }),
        };
        Err(format!("cannot use the code {}: {cause}", path.display()))
    }
}

/// The request that reaches the function.
pub struct Route {
    pub host: Option<String>,
    pub path: String,
}

/// Each object with its resource, in the order in which they refer to each other.
pub fn objects(
    name: &str,
    namespace: &str,
    image: &str,
    code: &Code,
    route: &Route,
) -> [(&'static str, Value); 4] {
    let object = |kind, spec: Value| json!({"apiVersion": "fission.io/v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec});
    let reference = json!({"name": name, "namespace": namespace});
    // Pods would otherwise hold up the namespace's deletion for six minutes.
    let environment = json!({"version": 3, "poolsize": 1, "terminationGracePeriod": 1, "runtime": {"image": image}});
    let archive = json!({"type": "literal", "literal": STANDARD.encode(&code.bytes)});
    let mut package = object(
        "Package",
        json!({"environment": reference, "deployment": archive}),
    );
    // Fission's webhook sets this too, where it runs.
    package["status"] = json!({"buildstatus": "none"});
    let function = json!({
        "environment": reference,
        "package": {"packageref": reference},
        "InvokeStrategy": {"StrategyType": "execution", "ExecutionStrategy": {"ExecutorType": "poolmgr"}},
    });
    let trigger = json!({
        "host": route.host.as_deref().unwrap_or_default(),
        "relativeurl": route.path,
        "methods": ["GET"],
        "functionref": {"type": "name", "name": name},
    });
    [
        ("environments", object("Environment", environment)),
        ("packages", package),
        ("functions", object("Function", function)),
        ("httptriggers", object("HTTPTrigger", trigger)),
    ]
}
