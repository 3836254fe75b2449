/* Groups the code of a release by when it runs. build.rs passes this file to the linker.
 *
 * Linux maps a program in blocks of 64 KiB or more, so one function in use makes its neighbours
 * resident too. In the linker's own order, an idle daemon keeps nearly all of the code resident.
 *
 * The patterns match mangled names: the functions of a module, and then its trait methods. They
 * must not match a type parameter, because such a function may be shared with code that is in use.
 * A wrong or outdated pattern costs memory and nothing else. Measure with `benches/run idle shim`.
 */
SECTIONS {
  /* What neither an idle daemon nor the start of a shim runs. */
  .text.rare : {
    /* Bounding, the archive and `inject`. */
    *(.text._ZN9tailbound5bound*      .text._ZN*_$LT$tailbound..bound..*)
    *(.text._ZN9tailbound7archive*    .text._ZN*_$LT$tailbound..archive..*)
    *(.text._ZN9tailbound6inject*     .text._ZN*_$LT$tailbound..inject..*)
    *(.text._ZN9tailbound7refusal*    .text._ZN9tailbound3cli6submit* .text._ZN9tailbound3cli6doctor*)
    /* YAML and compression. */
    *(.text._ZN12serde_saphyr*        .text._ZN*_$LT$serde_saphyr..*)
    *(.text._ZN13granit_parser*       .text._ZN*_$LT$granit_parser..*)
    *(.text._ZN17annotate_snippets*   .text._ZN*_$LT$annotate_snippets..*)
    *(.text._ZN11encoding_rs* .text._ZN11miniz_oxide* .text._ZN6flate2* .text._ZN9crc32fast*)
    *(.text.ZSTD* .text.HUF* .text.FSE*)
    /* Backtraces. */
    *(.text._R*12backtrace_rs* .text._RN*5gimli4read*5parse* .text._RN*14rustc_demangle2v0*)
    /* The parts of a static glibc that load libraries, convert text and look up names. */
    *libc.a:dl-[lcdrsvm]???*.o(.text) *libc.a:gconv*.o(.text) *libc.a:nss*.o(.text)
    *libc.a:files-*.o(.text) *libc.a:res[_o]*.o(.text) *libc.a:ns_*.o(.text) *libc.a:dns-*.o(.text)
    *libc.a:nscd*.o(.text) *libc.a:getaddrinfo.o(.text) *libc.a:vfwprintf*.o(.text)
    *libc.a:strto[dfl]*_l.o(.text) *libc.a:printf_fp*.o(.text)
  }
  /* Patterns. They run only if a root has rules. */
  .text.patterns : {
    *(.text._ZN14regex_automata*      .text._ZN*_$LT$regex_automata..*)
    *(.text._ZN12regex_syntax*        .text._ZN*_$LT$regex_syntax..*)
  }
  /* Argo CD's ways. They run only under its presets. */
  .text.argocd : {
    *(.text._ZN9tailbound6argocd*     .text._ZN*_$LT$tailbound..argocd..*)
  }
  /* What a daemon runs and a shim does not. */
  .text.daemon : {
    *(.text._ZN9tailbound6daemon* .text._ZN9tailbound9reconcile*)
    *(.text._ZN12clap_builder* .text._ZN5hyper* .text._ZN4http* .text._ZN5tokio* .text._ZN6notify*)
    *(.text._ZN10prometheus* .text._ZN*procfs* .text._ZN18tracing_subscriber*)
  }
} INSERT AFTER .text;
