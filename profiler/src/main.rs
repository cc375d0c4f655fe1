fn main() -> std::process::ExitCode {
    phpbpf::main()
}
