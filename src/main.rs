fn main() -> std::process::ExitCode {
    tailbound::main()
}
