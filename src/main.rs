fn main() -> std::process::ExitCode {
    clusterwarden::run()
}
