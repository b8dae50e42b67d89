fn main() -> std::process::ExitCode {
    if let Some(hosts) = rowmill_pubsub::proxy_exemptions() {
        #[allow(unsafe_code)]
        // SAFETY: no other thread exists yet.
        unsafe {
            std::env::set_var("NO_PROXY", hosts);
        }
    }
    rowmill::cli::main()
}
