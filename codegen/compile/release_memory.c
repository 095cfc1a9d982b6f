// After compiling, LLVM is 70 MB of resident memory that a run never touches.
#include "codegen/compile/unit.h"

#include <link.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Read-only pages come back from the file if LLVM runs again.
static int release_library(struct dl_phdr_info *library, size_t size, void *context) {
  (void)size;
  (void)context;
  uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
  for (int i = 0; strstr(library->dlpi_name, "/libLLVM") && i < library->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
    uintptr_t start = library->dlpi_addr + segment->p_vaddr;
    uintptr_t first = (start + page - 1) / page * page,
              end = (start + segment->p_filesz) / page * page;
    if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && first < end) {
      madvise((void *)first, end - first, MADV_DONTNEED);
    }
  }
  return 0;
}

void release_memory(void) {
  dl_iterate_phdr(release_library, NULL);
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}
