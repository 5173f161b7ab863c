fn main() -> std::process::ExitCode {
    mini::main()
}
