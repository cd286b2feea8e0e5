//! The warning by which the gate knows that one run is no evidence.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::Sandbox;

/// The run's hazards, without the words that they all start with.
fn hazards(sandbox: &Sandbox, options: &[&str]) -> Vec<String> {
    let arguments = options.iter().flat_map(|option| ["--qemu-arg", option]);
    let flags = ["--deterministic", "--timeout", "120"].into_iter().chain(arguments);
    sandbox.profile(0, &Vec::from_iter(flags));
    let warnings: Vec<String> =
        serde_json::from_value(sandbox.json("run/run.json")["warnings"].clone()).unwrap();
    let hazards = warnings.iter().filter_map(|it| it.strip_prefix("the run may not repeat: "));
    hazards.map(String::from).collect()
}

#[track_caller]
fn assert_one_hazard(sandbox: &Sandbox, option: &str, word: &str) {
    let found = hazards(sandbox, &[option]);
    assert!(matches!(&found[..], [hazard] if hazard.contains(word)), "{option}: {found:?}");
}

#[test]
fn a_hazard_is_named_in_every_spelling_and_nothing_harmless_is() {
    let sandbox = Sandbox::scripted(b"~");
    sandbox.write("net.cfg", "[netdev \"n\"]\n type = \"user\"\n restrict = \"on\"\n");
    sandbox.write("rng.cfg", "[object \"r\"]\n qom-type = \"rng-random\"\n");
    sandbox.write("hub.cfg", "[netdev \"h\"]\n type = \"hubport\"\n hubid = \"0\"\n");
    for (option, word) in [
        ("-readconfig net.cfg", "network"),
        (r#"-netdev {"type":"user","id":"n","restrict":true}"#, "network"),
        ("-readconfig rng.cfg", "entropy"),
        (r#"-object {"qom-type":"rng-random","id":"r"}"#, "entropy"),
        ("-vnc unix:vnc", "display"),
    ] {
        assert_one_hazard(&sandbox, option, word);
    }
    let harmless =
        ["-readconfig hub.cfg", "-netdev hubport,id=n,hubid=0", "-object rng-builtin,id=r"];
    assert_eq!(hazards(&sandbox, &harmless), [""; 0]);
}

#[test]
fn semihosting_is_a_hazard_only_if_the_guest_asks_the_time() {
    let guest = Build::new(Target::Riscv64, "semihosted.c");
    assert_eq!(hazards(&Sandbox::with(&guest), &["-semihosting"]), [""; 0]);
    let asking = Sandbox::with(&guest.flags(&["-DASKS_THE_TIME"]));
    assert_one_hazard(&asking, "-semihosting", "semihosting");
}
