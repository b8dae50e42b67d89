fn main() -> std::process::ExitCode {
    rowmill::cli::main()
}
