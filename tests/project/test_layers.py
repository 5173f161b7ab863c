"""`scripts/check-layers` sees an import that points up or sideways, however it is spelt."""

import subprocess
import sys

import pytest
from clients import ROOT


def check(src, file, code):
    (src / file).parent.mkdir(parents=True, exist_ok=True)
    (src / file).write_text(code)
    command = [sys.executable, ROOT / "scripts/check-layers", src]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("file", "code", "complaint"),
    [
        ("front/a.rs", "\nuse crate::doors::s3;", "front/a.rs:2: crate::doors::s3"),
        ("front/a.rs", "use crate::{util::{a as b, c,}, doors::sts};", "crate::doors::sts"),
        ("front/a.rs", "fn f() { crate::cli::main::<u8>(); }", "crate::cli::main"),
        ("front/mod.rs", "use super::doors;", "crate::doors"),
        ("util/a.rs", "mod tests { use super::super::super::core; }", "crate::core"),
        ("doors/s3/a.rs", "use super::super::sts::door;", "doors/s3 may import only"),
        ("doors/s3/a.rs", "use crate::doors::*;", "doors/s3 may import only"),
        ("doors/s3/a.rs", "use crate::doors;", "the subfolder itself"),
        ("core/auth/a.rs", "use crate::core::catalog::Catalog;", "core/auth may import only"),
        ("formats/iceberg/a.rs", "fn f() -> http::StatusCode {}", "formats must know no HTTP"),
        ("core/store/a.rs", "use ::axum::Json;", "core must know no HTTP"),
        ("loose.rs", "", "is in no layer"),
        ("doors/ftp/mod.rs", "", "is in no layer"),
    ],
)
def test_a_wrong_import_is_named(tmp_path, file, code, complaint):
    result = check(tmp_path, file, code)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_imports_from_below_and_mere_mentions_pass(tmp_path):
    code = """
        //! See crate::cli::main.
        use crate::{core::store, doors::Services, front::{self, Door}};
        const TEXT: [&str; 2] = ["crate::server \\" crate::cli", r#"" crate::cli::"#];
        fn f<'a>(_: &'a http::Uri) -> [char; 2] { ['{', '"'] }
        mod tests { use super::super::*; }
    """
    result = check(tmp_path, "doors/s3/a.rs", code)
    assert (result.returncode, result.stderr) == (0, "")
