C_FOLDERS := $(LIBRARY_FOLDERS) codegen include tools tests bench examples
C_SOURCES := $(call files_in,$(C_FOLDERS),*.c)
C_HEADERS := $(call files_in,$(C_FOLDERS),*.h)
FILES ?= $(C_SOURCES)

.PHONY: lint format format-check tidy shellcheck include-check

lint: format-check tidy shellcheck include-check

format:
	@clang-format -i $(C_SOURCES) $(C_HEADERS)

format-check:
	@clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS)

tidy: $(GENERATED_HEADERS)
	@printf '%s\n' $(filter %.c,$(FILES)) | xargs -P "$$(nproc)" -n 8 sh -c \
	  'clang-tidy --quiet "$$@" -- $(subst ','\'',$(SOURCE_FLAGS)) $(LLVM_FLAGS) \
	     -fno-caret-diagnostics' clang-tidy

shellcheck:
	@grep -rlE --exclude-dir=.git --exclude-dir=$(firstword $(subst /, ,$(BUILD))) \
	  --exclude='*.md' '^#!/bin/(ba)?sh' . | xargs shellcheck -x

include-check:
	@tools/check_includes.py $(LIBRARY_FOLDERS) codegen
