/* Groups the code of a release by when it runs. build.rs passes this file to the linker.
 *
 * Linux maps a program in blocks of 64 KiB or more, so one function in use makes its neighbours
 * resident too. In the linker's own order, an idle daemon keeps nearly all of the code resident,
 * and a shim takes a page fault in most blocks.
 *
 * The patterns match mangled names, and the first match wins. What no pattern matches stays in
 * `.text`. A wrong or outdated pattern costs memory and nothing else: see `benches/run idle shim`.
 */
SECTIONS {
  /* What every start runs, and generic code that the compiler shares among unrelated types. */
  .text.start : {
    *(.text.*7raw_vec* .text.*alloc..raw_vec* .text.*5alloc3vec* .text.*drop_in_place* .text.*Drop$GT$4drop*)
    *(.text._R*4core3fmt* .text._R*4core5slice[S0-9]*_with* .text._R*copy_from_slice*)
    *(.text._ZN9tailbound6config* .text._ZN9tailbound3cli4main* .text._ZN9tailbound3cli11environment*)
    *(.text._ZN9tailbound3cli4exec* .text._ZN9tailbound4shim* .text._ZN9tailbound3sys5child*)
  }
  /* What a daemon runs and a shim does not. */
  .text.daemon : {
    *(.text._ZN9tailbound6daemon* .text._ZN9tailbound9reconcile* .text._ZN9tailbound3cli9arguments*)
    *(.text._ZN9tailbound3cli3run[0-9]* .text.*clap_builder* .text.*hyper* .text._ZN4http*)
    *(.text.*tokio* .text._ZN6notify* .text.*prometheus* .text.*procfs* .text.*tracing_subscriber*)
  }
  /* What runs only under a preset or with rules. */
  .text.rules : {
    *(.text.*tailbound6argocd* .text.*tailbound..argocd* .text._ZN9tailbound3git*)
    *(.text.*regex_automata* .text.*regex_syntax* .text.*globset* .text.*serde_json..value*)
  }
  /* What neither an idle daemon nor the start of a shim runs. */
  .text.rare : {
    /* Bounding, the archive and the other commands. */
    *(.text.*tailbound5bound* .text.*tailbound..bound* .text.*tailbound7archive* .text.*tailbound..archive*)
    *(.text.*tailbound6inject* .text.*tailbound..inject* .text.*tailbound7refusal*)
    *(.text._ZN9tailbound3cli[3-9][b-z]* .text._ZN9tailbound3cli3cat*)
    /* YAML, compression and backtraces. */
    *(.text.*serde_saphyr* .text.*granit_parser* .text.*annotate_snippets* .text.*encoding_rs*)
    *(.text.*miniz_oxide* .text.*flate2* .text.*crc32fast* .text.ZSTD* .text.HUF* .text.FSE*)
    *(.text.*backtrace_rs* .text.*gimli* .text.*addr2line* .text.*rustc_demangle*)
    /* Sorting, of which the compiler makes a large copy for each type. */
    *(.text.*4core5slice4sort*)
    /* The parts of a static glibc that load libraries, convert text and look up names. */
    *libc.a:dl-open.o(.text) *libc.a:dl-close.o(.text) *libc.a:gconv*.o(.text)
    *libc.a:nss*.o(.text) *libc.a:files-*.o(.text) *libc.a:nscd*.o(.text) *libc.a:getaddrinfo.o(.text)
    *libc.a:res_*.o(.text) *libc.a:ns_*.o(.text) *libc.a:dns-*.o(.text) *libc.a:*printf*.o(.text)
    *libc.a:strto[dfl]*_l.o(.text) *libc.a:w[fg]*ops.o(.text)
    /* Its string functions for processors that are old or rare. */
    *libc.a:*-sse2.o(.text*) *libc.a:*-ssse3.o(.text*) *libc.a:*-sse4_?.o(.text*) *libc.a:*-rtm.o(.text*)
  }
} INSERT AFTER .text;

/* Large tables that are as rarely used. */
SECTIONS {
  .rodata.rare : { *(.rodata.*encoding_rs* .rodata.*crc32fast* .rodata.*dec2flt*) }
} INSERT AFTER .rodata;
