//! The symbols that QEMU looks for, and the callbacks that it makes outside guest code.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::panic::catch_unwind;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use qperf_format::settings::API_VARIABLE;

use super::api::{self, Opaque};
use super::block::Block;
use super::callback::{free_callbacks, guarded};
use super::vcpu::{self, Vcpu};

/// The first version whose callbacks take no plugin id.
const FIRST_API_WITHOUT_IDS: u32 = 7;

/// What QEMU says about itself.
pub struct Host {
    pub target: String,
    pub api: u32,
    pub vcpus: usize,
    pub max_vcpus: usize,
}

/// The events of a plugin's life, as QEMU reports them. `export_plugin!` names the implementation.
pub trait Plugin: Send + Sync + 'static {
    /// `plan` is the file named by the `plan=` argument. An error is shown to the user.
    fn new(host: &Host, plan: &Path) -> Result<Self, String>
    where
        Self: Sized;
    fn add_vcpu(&'static self, vcpu: &Vcpu);
    fn translate(&'static self, block: &Block);
    /// Called when a halted or stopped vCPU is about to run; QEMU does not say which. QEMU never
    /// calls this under `-icount`, or where vCPUs share a thread.
    fn resume(&'static self, vcpu: &Vcpu);
    fn exit(&self);
}

/// Defines the function that QEMU calls once it has loaded the library.
macro_rules! export_plugin {
    ($plugin:ty) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn qemu_plugin_install(
            id: u64,
            info: &$crate::qemu::Info,
            count: std::ffi::c_int,
            arguments: *const *const std::ffi::c_char,
        ) -> std::ffi::c_int {
            // SAFETY: these are QEMU's own arguments.
            unsafe { $crate::qemu::install::<$plugin>(id, info, count, arguments) }
        }
    };
}
pub(crate) use export_plugin;

/// QEMU's `qemu_info_t`.
#[repr(C)]
pub struct Info {
    target: *const c_char,
    oldest_api: c_int,
    api: c_int,
    is_system: bool,
    vcpus: c_int,
    max_vcpus: c_int,
}

static PLUGIN: OnceLock<Box<dyn Plugin>> = OnceLock::new();
static ID: AtomicU64 = AtomicU64::new(0);

#[unsafe(export_name = "qemu_plugin_version")]
static DECLARED_API: AtomicI32 = AtomicI32::new(2);

/// Sets `qemu_plugin_version` as the library loads, to the version that the harness found. No one
/// version suits every QEMU, and QEMU reads the symbol only after constructors have run.
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = declare_api;

extern "C" fn declare_api() {
    if let Some(version) = std::env::var(API_VARIABLE).ok().and_then(|text| text.parse().ok()) {
        DECLARED_API.store(version, Relaxed);
    }
}

/// # Safety
/// The arguments must be those that QEMU passed to `qemu_plugin_install`.
pub unsafe fn install<P: Plugin>(
    id: u64,
    info: &Info,
    count: c_int,
    arguments: *const *const c_char,
) -> c_int {
    // SAFETY: QEMU passes `count` C strings, and a C string as the target's name.
    let (target, plan) = unsafe {
        let mut arguments = (0..count as usize).map(|index| CStr::from_ptr(*arguments.add(index)));
        let plan = arguments.find_map(|argument| argument.to_bytes().strip_prefix(b"plan="));
        (CStr::from_ptr(info.target), plan)
    };
    let host = Host {
        target: target.to_string_lossy().into_owned(),
        api: info.api as u32,
        vcpus: info.vcpus as usize,
        max_vcpus: info.max_vcpus as usize,
    };
    let result = catch_unwind(|| match plan {
        _ if !info.is_system => Err("it profiles whole systems; use qemu-system-*".into()),
        None => Err("it needs plan=FILE; let cargo-qperf start QEMU".into()),
        Some(plan) => register::<P>(id, &host, Path::new(OsStr::from_bytes(plan))),
    });
    match result {
        Ok(Ok(())) => return 0,
        Ok(Err(reason)) => eprintln!("qperf plugin: {reason}"),
        Err(_panic) => {}
    }
    1
}

fn register<P: Plugin>(id: u64, host: &Host, plan: &Path) -> Result<(), String> {
    api::load(host.api).ok_or("this QEMU lacks a function of its plugin API")?;
    PLUGIN.set(Box::new(P::new(host, plan)?)).map_err(|_| "it was loaded twice")?;
    ID.store(id, Relaxed);
    register_callbacks();
    Ok(())
}

extern "C" fn register_callbacks() {
    let (id, api::Api { core, version, .. }) = (ID.load(Relaxed), api::api());
    let (init, translate) = match *version >= FIRST_API_WITHOUT_IDS {
        true => (vcpu_init as *const (), translate as *const ()),
        false => (vcpu_init_with_id as *const (), translate_with_id as *const ()),
    };
    // SAFETY: the callbacks have this version's signatures, or ignore their arguments.
    unsafe {
        (core.on_vcpu_init)(id, init, null_mut());
        (core.on_translate)(id, translate, null_mut());
        (core.on_resume)(id, resume as *const (), null_mut());
        (core.on_flush)(id, flush as *const (), null_mut());
        (core.on_exit)(id, exit as *const (), null_mut());
    }
}

/// Makes QEMU drop all translated code once the running block ends. QEMU does so only when asked on
/// a vCPU's thread, so the caller must have a `Vcpu`.
pub fn translate_anew(_: &Vcpu) {
    // SAFETY: QEMU also drops every callback, and then calls this one, which takes no argument.
    unsafe {
        (api::api().core.reset)(ID.load(Relaxed), register_callbacks as *const (), null_mut())
    }
}

fn with_plugin(callback: impl FnOnce(&'static dyn Plugin)) {
    if let Some(plugin) = PLUGIN.get() {
        guarded(|| callback(&**plugin));
    }
}

extern "C" fn vcpu_init(index: c_uint) {
    with_plugin(|plugin| plugin.add_vcpu(&Vcpu::current(index)));
}

extern "C" fn vcpu_init_with_id(_: u64, index: c_uint) {
    vcpu_init(index);
}

extern "C" fn translate(block: Opaque) {
    with_plugin(|plugin| plugin.translate(&Block(block)));
}

extern "C" fn translate_with_id(_: u64, block: Opaque) {
    translate(block);
}

extern "C" fn resume() {
    with_plugin(|plugin| plugin.resume(&Vcpu::current(0)));
}

extern "C" fn flush() {
    // SAFETY: QEMU has just dropped every translated block.
    guarded(|| unsafe { free_callbacks() });
}

extern "C" fn exit() {
    // The plugin's own read of a device can make QEMU exit. This thread then holds locks that
    // `Plugin::exit` needs, so calling it would deadlock.
    if !vcpu::is_reading() {
        with_plugin(Plugin::exit);
    }
}
