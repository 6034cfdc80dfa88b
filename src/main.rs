fn main() -> std::process::ExitCode {
    halite::main()
}
