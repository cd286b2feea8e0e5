use cargo_qperf::{Guest, Perf};

#[derive(clap::Parser)]
enum Task {
    Perf(Perf),
}

fn main() -> std::process::ExitCode {
    let Task::Perf(perf) = clap::Parser::parse();
    perf.run_with(|_arch| {
        let sh = xshell::Shell::new()?;
        xshell::cmd!(sh, "cargo build --release --package kernel").run()?;
        Ok(Guest::new("target/riscv64gc-unknown-none-elf/release/kernel").markers("BEGIN", "END"))
    })
}
