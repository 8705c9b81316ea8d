fn main() -> std::process::ExitCode {
    belay_daemon::main()
}
