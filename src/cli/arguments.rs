//! Takes command lines as Go programs do, so that SeaweedFS's carry over, and hands them to clap.

use std::ffi::OsString;
use std::io::Write;

use clap::{Arg, Command, Parser};

use super::Failure;
use super::variables::{self, Sources};

/// SeaweedFS's flags for parts that mini does not have. Leaving them out changes nothing here.
const IGNORED_PREFIXES: [&str; 5] = ["master", "volume", "filer", "webdav", "ip"];
/// What `mini run` chooses itself, unless a flag says otherwise.
const NOT_INHERITED_BY_RUN: [&str; 8] = [
    "dir",
    "ip.bind",
    "s3.port",
    "s3.port.lance",
    "s3.port.iceberg",
    "admin.port",
    "s3.externalUrl",
    "s3.config",
];

/// Exits the process after `-help` or `-version`, and on a bad command line.
pub(super) fn parse<T: Parser>(words: Vec<OsString>) -> Result<(T, Sources), Failure> {
    let command = without_unset_variables(T::command());
    let words = normalise(&command, words)?;
    let chosen = words.get(1).and_then(|word| command.find_subcommand(word)).unwrap_or(&command);
    let sources = Sources::of(chosen, &words);
    let parsed =
        command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches));
    let parsed = parsed.unwrap_or_else(|error| {
        // The manual writes flags with one dash.
        let text = error
            .render()
            .to_string()
            .replace(" --", " -")
            .replace("'--", "'-")
            .replace("[--", "[-")
            .replace(" - <", " -- <");
        let _ = if error.use_stderr() {
            let problem = text.lines().next().unwrap_or_default();
            write!(std::io::stderr(), "{text}{}", sources.notes_on(problem))
        } else {
            write!(std::io::stdout(), "{text}")
        };
        std::process::exit(error.exit_code())
    });
    Ok((parsed, sources))
}

fn without_unset_variables(command: Command) -> Command {
    let is_run = command.get_name() == "run";
    let unset = |arg: Arg| {
        let is_overruled =
            is_run && arg.get_long().is_some_and(|name| NOT_INHERITED_BY_RUN.contains(&name));
        if variables::is_incidental(&arg) || is_overruled {
            arg.env(None)
        } else {
            arg.hide_env_values(true)
        }
    };
    command.args_override_self(true).mut_args(unset).mut_subcommands(without_unset_variables)
}

/// Rewrites every flag as `--name` or `--name=value`.
fn normalise(top: &Command, words: Vec<OsString>) -> Result<Vec<OsString>, Failure> {
    let mut words = words.into_iter().peekable();
    while words.next_if(|word| word == "mini" || word == "server").is_some() {}
    let command = words.peek().and_then(|word| top.find_subcommand(word)).unwrap_or(top);

    let mut normalised = vec![OsString::from("mini")];
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let flag =
            text.strip_prefix("--").or(text.strip_prefix('-')).filter(|flag| !flag.is_empty());
        let Some(flag) = flag else {
            // What follows is the command to run, with flags of its own.
            let ends_flags = text == "--" || command.get_name() == "run" && normalised.len() > 1;
            normalised.push(word);
            if ends_flags {
                normalised.extend(words.by_ref());
            }
            continue;
        };
        let (name, has_value) =
            flag.split_once('=').map_or((flag, false), |(name, _)| (name, true));
        let is_named = |arg: &&Arg| {
            arg.get_long() == Some(name)
                || arg.get_all_aliases().is_some_and(|it| it.contains(&name))
        };
        let mut rewritten =
            OsString::from(if text.starts_with("--") || name == "h" || name == "V" {
                ""
            } else {
                "-"
            });
        rewritten.push(&word);
        match command.get_arguments().find(is_named) {
            Some(arg) if !has_value && arg.get_action().takes_values() => {
                let is_switch = arg.get_num_args().is_some_and(|range| range.min_values() == 0);
                let is_value = |next: &OsString| {
                    if is_switch { next == "true" || next == "false" } else { next != "--" }
                };
                if let Some(value) = words.next_if(is_value) {
                    rewritten.extend(["=".as_ref(), value.as_os_str()]);
                }
            }
            None if name == "s3.iam.config" => {
                return Err("-s3.iam.config is not implemented. Put identities in -s3.config; vending and STS need no roles".into());
            }
            None if IGNORED_PREFIXES.contains(&name.split('.').next().unwrap_or_default())
                && !name.starts_with("ip.") =>
            {
                let _ = writeln!(
                    std::io::stderr(),
                    "mini: ignoring -{name}, which is for a part of SeaweedFS that mini does not have"
                );
                let is_value =
                    |next: &OsString| !has_value && !next.to_string_lossy().starts_with('-');
                words.next_if(is_value);
                continue;
            }
            _ => {}
        }
        normalised.push(rewritten);
    }
    Ok(normalised)
}
