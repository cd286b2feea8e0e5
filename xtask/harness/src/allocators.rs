//! The allocators that `--memory` knows, each with what its arguments mean.

/// A function, by the indexes of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    /// It returns a block of this size, of the product of two arguments, or of a fixed size.
    Allocates(u8),
    AllocatesArray(u8, u8),
    AllocatesFixed(u64),
    /// It returns a block for the `Layout` of Rust that is this argument.
    AllocatesLayout(u8),
    /// It takes a block and then a size.
    Resizes(u8, u8),
    /// The method `realloc` of Rust, whose `Layout` comes before the size and takes two registers.
    ResizesLayout,
    Releases(u8),
    /// The method `dealloc` of Rust, whose `self` a compiler may have dropped.
    ReleasesLayout,
    /// These are Linux's for a cache of objects, which is the first argument. The last two take the length of
    /// an array and then the array.
    AllocatesObject,
    AllocatesObjects(u8),
    ReleasesObjects(u8),
}

use Signature::{
    Allocates, AllocatesArray, AllocatesFixed, AllocatesLayout, AllocatesObject, AllocatesObjects,
    Releases, ReleasesLayout, ReleasesObjects, Resizes, ResizesLayout,
};

pub type Allocators = &'static [(Signature, &'static [&'static str])];

/// The allocators of C with newlib's own, of Zephyr, FreeRTOS and NuttX, and the usual names in
/// small kernels.
pub const COMMON: Allocators = &[
    (
        Allocates(0),
        &["malloc", "zalloc", "k_malloc", "pvPortMalloc", "kmalloc", "kmm_malloc", "kmm_zalloc"],
    ),
    (
        Allocates(1),
        &[
            "aligned_alloc",
            "memalign",
            "_malloc_r",
            "k_aligned_alloc",
            "k_heap_alloc",
            "sys_heap_alloc",
            "mm_malloc",
            "mm_zalloc",
        ],
    ),
    (
        Allocates(2),
        &[
            "_memalign_r",
            "k_heap_aligned_alloc",
            "sys_heap_aligned_alloc",
            "sys_heap_noalign_alloc",
            "mm_memalign",
        ],
    ),
    (AllocatesArray(0, 1), &["calloc", "k_calloc", "pvPortCalloc"]),
    (AllocatesArray(1, 2), &["_calloc_r", "k_heap_calloc", "mm_calloc"]),
    (Resizes(0, 1), &["realloc", "k_realloc", "krealloc"]),
    (Resizes(1, 2), &["_realloc_r", "k_heap_realloc", "sys_heap_realloc", "mm_realloc"]),
    (Resizes(1, 3), &["sys_heap_aligned_realloc"]),
    (Releases(0), &["free", "k_free", "vPortFree", "kfree", "kmm_free"]),
    (Releases(1), &["_free_r", "k_heap_free", "sys_heap_free", "mm_free"]),
];

/// Zephyr's functions that only hand their request on to [`ZEPHYR_HEAP`]. If one is inlined, its block is still seen.
pub const ZEPHYR_WRAPPERS: [&str; 7] = [
    "k_malloc",
    "k_aligned_alloc",
    "k_calloc",
    "k_heap_alloc",
    "k_heap_aligned_alloc",
    "k_heap_calloc",
    "k_heap_free",
];
pub const ZEPHYR_HEAP: &str = "sys_heap_";

/// The functions through which all of Rust's allocations go. An optimized build often inlines them, and
/// then the methods of the allocator itself may still be called.
pub const RUST_ENTRIES: Allocators = &[
    (Allocates(0), &["__rust_alloc", "__rust_alloc_zeroed"]),
    (Resizes(0, 3), &["__rust_realloc"]),
    (Releases(0), &["__rust_dealloc"]),
];
pub const RUST_METHODS: Allocators = &[
    (AllocatesLayout(1), &["GlobalAlloc>::alloc", "GlobalAlloc>::alloc_zeroed"]),
    (ResizesLayout, &["GlobalAlloc>::realloc"]),
    (ReleasesLayout, &["GlobalAlloc>::dealloc"]),
];

pub const XV6: Allocators = &[(AllocatesFixed(4096), &["kalloc"])];

/// Linux's slab allocator and `vmalloc`, under their names in many releases. Since 6.10 most end in `_noprof`.
pub const LINUX: Allocators = &[
    (
        Allocates(0),
        &[
            "__kmalloc",
            "__kmalloc_node",
            "__kmalloc_track_caller",
            "__kmalloc_node_track_caller",
            "kmalloc_node_track_caller",
            "kmalloc_large",
            "kmalloc_large_node",
            "__kmalloc_large",
            "__kmalloc_large_node",
            "kmalloc_order",
            "kmalloc_order_trace",
            "kvmalloc_node",
            "__kvmalloc_node",
            "vmalloc",
            "vzalloc",
            "__vmalloc",
            "__vmalloc_node",
            "__vmalloc_node_range",
        ],
    ),
    (Allocates(2), &["kmalloc_trace", "kmem_cache_alloc_trace", "__kmalloc_cache"]),
    (Allocates(3), &["kmalloc_node_trace", "kmem_cache_alloc_node_trace", "__kmalloc_cache_node"]),
    (AllocatesObject, &["kmem_cache_alloc", "kmem_cache_alloc_lru", "kmem_cache_alloc_node"]),
    (AllocatesObjects(2), &["kmem_cache_alloc_bulk"]),
    (Resizes(0, 1), &["krealloc", "krealloc_node_align"]),
    (Releases(0), &["kfree", "kfree_sensitive", "kvfree", "vfree", "vfree_atomic"]),
    (Releases(1), &["kmem_cache_free"]),
    (ReleasesObjects(1), &["kmem_cache_free_bulk"]),
];

/// The signature of the function with this path, if one of the tables has it.
pub fn signature(tables: &[Allocators], path: &str) -> Option<Signature> {
    // Of the functions in modules, only Rust's own are allocators.
    let start = ["::__rust_", "::GlobalAlloc>::"].into_iter().find_map(|it| path.rfind(it));
    let name = &path[start.map_or(0, |it| it + "::".len())..];
    let name = name.strip_suffix("_noprof").unwrap_or(name);
    tables.iter().copied().flatten().find(|(_, names)| names.contains(&name)).map(|it| it.0)
}
