//! Code that opens one table, or makes a first one. It never holds a secret.

use maud::{Markup, html};
use percent_encoding::utf8_percent_encode;

use super::visit::Visit;
use mini_catalog::{Format, NamespaceId, TableId};
use mini_http::Port;
use mini_http::sigv4::COMPONENT;

const READ_KEYS: &str =
    r#"keys = os.environ["AWS_ACCESS_KEY_ID"] + ":" + os.environ["AWS_SECRET_ACCESS_KEY"]"#;

const LANCE_IMPORTS: &str = "import lance, lance_namespace";

/// How to reach one of the catalogs.
struct Access {
    url: String,
    needs_keys: bool,
}

/// Tabs with code that reads the table.
pub(super) fn reading(visit: &Visit, format: Format, id: &TableId) -> Markup {
    tabs(visit, format, |access| match format {
        Format::Lance => access.read_lance(id),
        Format::Iceberg => access.read_iceberg(id),
    })
}

/// A tab with pylance code that opens the table as `dataset`, and then goes on with `code`.
#[cfg(feature = "engine")]
pub(super) fn with_dataset(visit: &Visit, id: &TableId, code: &str) -> Markup {
    tabs(visit, Format::Lance, |access| {
        vec![(
            "pylance",
            access.python(LANCE_IMPORTS, &format!("{}\n{code}", access.open_dataset(id))),
        )]
    })
}

/// Tabs with code that writes a first table into a bucket or a namespace.
pub(super) fn starting(visit: &Visit, format: Format, id: &NamespaceId) -> Markup {
    tabs(visit, format, |access| match format {
        Format::Lance => {
            let code = format!(
                "db = lancedb.connect_namespace(\"rest\", {})\n\
                 db.create_table(\"demo\", [{{\"id\": 1, \"vector\": [0.1, 0.2]}}], exist_ok=True)",
                access.lance_properties(&scope_of(id))
            );
            vec![("LanceDB", access.python("import lancedb", &code))]
        }
        Format::Iceberg => {
            let (first, table) = match &id.parts()[1..] {
                [] => (
                    "catalog.create_namespace_if_not_exists(\"demo\")\n",
                    "\"demo.events\"".to_owned(),
                ),
                levels => ("", format!("({}, \"demo\")", python_strings(levels))),
            };
            let code = format!(
                "{}\n{first}\
                 rows = pa.table({{\"id\": [1, 2]}})\n\
                 catalog.create_table_if_not_exists({table}, rows.schema).append(rows)",
                access.load_catalog(&id.bucket)
            );
            let imports = "import pyarrow as pa\nfrom pyiceberg.catalog import load_catalog";
            vec![("PyIceberg", access.python(imports, &code))]
        }
    })
}

/// The path under which the Lance catalog has only that namespace.
fn scope_of(id: &NamespaceId) -> String {
    id.parts().iter().map(|it| format!("/{}", utf8_percent_encode(it, COMPONENT))).collect()
}

type Snippets = Vec<(&'static str, String)>;

fn tabs(visit: &Visit, format: Format, write: impl FnOnce(&Access) -> Snippets) -> Markup {
    let port = Port::of_catalog(format);
    let Some(url) = visit.endpoints.url(port) else {
        return html! { p.card.muted { "This format's catalog is off (" (port.flag()) ")." } };
    };
    html! {
        div.tabs {
            @for (n, (client, code)) in write(&Access { url, needs_keys: !visit.services.auth.is_open() }).iter().enumerate() {
                input type="radio" name="client" id=(client) checked[n == 0];
                label for=(client) { (client) }
                div data-client=(client) { button data-copy { "Copy" } pre { code { (code) } } }
            }
        }
    }
}

impl Access {
    fn python(&self, imports: &str, code: &str) -> String {
        match self.needs_keys {
            true => format!("import os\n{imports}\n\n{READ_KEYS}\n{code}"),
            false => format!("{imports}\n\n{code}"),
        }
    }

    fn lance_properties(&self, scope: &str) -> String {
        let keys = if self.needs_keys { r#", "header.x-api-key": keys"# } else { "" };
        format!(r#"{{"uri": "{}{scope}"{keys}}}"#, self.url)
    }

    fn load_catalog(&self, bucket: &str) -> String {
        let keys = if self.needs_keys { ", credential=keys" } else { "" };
        format!(r#"catalog = load_catalog("mini", uri="{}", warehouse="{bucket}"{keys})"#, self.url)
    }

    fn open_dataset(&self, id: &TableId) -> String {
        format!(
            "catalog = lance_namespace.connect(\"rest\", {})\n\
             dataset = lance.dataset(namespace_client=catalog, table_id=[{}])",
            self.lance_properties(""),
            python_strings(&id.parts())
        )
    }

    fn read_lance(&self, id: &TableId) -> Snippets {
        let (properties, namespace) = (self.lance_properties(""), id.namespace.parts());
        let open = self.open_dataset(id);
        let lancedb = format!(
            "db = lancedb.connect_namespace(\"rest\", {properties})\n\
             table = db.open_table({}, namespace_path=[{}])\n\
             print(table.head(10))",
            python_strings(&[id.name()]),
            python_strings(&namespace)
        );
        // DuckDB tries a table's bare name first, which under a scoped URL is the right table.
        // Until it has listed the tables, its CREATE TABLE AS writes no rows.
        let scope = scope_of(&id.namespace);
        let duckdb = format!(
            "INSTALL lance; LOAD lance;\n\
             DETACH DATABASE IF EXISTS mini;\n\
             ATTACH '$' AS mini (TYPE lance, ENDPOINT '{}{scope}'{});\n\
             SHOW TABLES FROM mini;\n\
             SELECT * FROM mini.main.{} LIMIT 10;",
            self.url,
            if self.needs_keys { ", API_KEY 'ACCESS_KEY:SECRET_KEY'" } else { "" },
            sql_name(id.name())
        );
        let polars = format!("{open}\nprint(pl.scan_lance(dataset).head(10).collect())");
        vec![
            ("pylance", self.python(LANCE_IMPORTS, &format!("{open}\nprint(dataset.head(10))"))),
            ("LanceDB", self.python("import lancedb", &lancedb)),
            ("DuckDB", duckdb),
            ("Polars", self.python(&format!("{LANCE_IMPORTS}, polars as pl"), &polars)),
        ]
    }

    fn read_iceberg(&self, id: &TableId) -> Snippets {
        let (bucket, parts) = (id.bucket(), id.parts());
        let open = format!(
            "{}\ntable = catalog.load_table(({}))",
            self.load_catalog(bucket),
            python_strings(&parts[1..])
        );
        let duckdb = format!(
            "INSTALL iceberg; LOAD iceberg;\n\
             DETACH DATABASE IF EXISTS mini;\n\
             ATTACH '{bucket}' AS mini (TYPE iceberg, ENDPOINT '{}', {});\n\
             SELECT * FROM mini.{}.{} LIMIT 10;",
            self.url,
            match self.needs_keys {
                true => "CLIENT_ID 'ACCESS_KEY', CLIENT_SECRET 'SECRET_KEY'",
                false => "AUTHORIZATION_TYPE 'none'",
            },
            sql_name(&id.namespace.parts()[1..].join(".")),
            sql_name(id.name())
        );
        let pyiceberg = format!("{open}\nprint(table.scan(limit=10).to_arrow())");
        let polars = format!("{open}\nprint(pl.scan_iceberg(table).head(10).collect())");
        let imports = "from pyiceberg.catalog import load_catalog";
        vec![
            ("PyIceberg", self.python(imports, &pyiceberg)),
            ("DuckDB", duckdb),
            ("Polars", self.python(&format!("import polars as pl\n{imports}"), &polars)),
        ]
    }
}

/// A JSON string is a Python string too.
pub(super) fn python_strings(texts: &[&str]) -> String {
    texts.iter().map(|it| serde_json::Value::from(*it).to_string()).collect::<Vec<_>>().join(", ")
}

fn sql_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
