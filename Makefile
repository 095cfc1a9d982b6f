# make            the command, libnetc and the LLVM plug-in, under build/
# make test       the tests
# make lint       the format check, clang-tidy, shellcheck and the rule on includes
# make install    see packaging/rules.mk
#
# Sources are found by folder. A folder's rules.mk adds what it generates or needs.

VERSION := 0.1.0
ABI_VERSION := 0
BUILD ?= build
OPT ?= -O2 -g
SANITIZE ?=
LLVM_CONFIG ?= $(shell tools/find-llvm)
LLVM_CONFIG := $(LLVM_CONFIG)

SANITIZER_FLAGS = $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
                    -fno-omit-frame-pointer)
SOURCE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DNETC_VERSION='"$(VERSION)"' -I. -Iinclude \
               -isystem $(BUILD)/gen $(CPPFLAGS)
LLVM_FLAGS = -isystem $(shell $(LLVM_CONFIG) --includedir)
COMPILE = $(CC) $(SOURCE_FLAGS) -Wall -Wextra -Werror -fPIC -fvisibility=hidden \
          -ffunction-sections -fdata-sections $(OPT) $(SANITIZER_FLAGS) $(CFLAGS) -MD -MP
LINK = $(CC) $(OPT) $(SANITIZER_FLAGS) -Wl,--as-needed,--gc-sections $(LDFLAGS)
LDLIBS += -lutf8proc -lminizip -lyaml -lyajl -lz -lm -ldl -pthread
# Each shared library adds to the start of every run, so the command holds a copy of these.
STATIC_LIBS ?= -lutf8proc -lminizip
COMMAND_LIBS = -Wl,-Bstatic $(STATIC_LIBS) -Wl,-Bdynamic $(filter-out $(STATIC_LIBS),$(LDLIBS))

files_in = $(sort $(shell find $(wildcard $(1)) /dev/null -type f -name '$(2)'))
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(patsubst $(BUILD)/%,%,$(1)))

LIBRARY_FOLDERS := support ir formats grammar frontend passes plan predict runtime verify report driver
COMMAND_SOURCES := $(call files_in,driver/command,*.c)
LIBRARY_SOURCES := $(filter-out $(COMMAND_SOURCES),$(call files_in,$(LIBRARY_FOLDERS),*.c))
CODEGEN_SOURCES := $(call files_in,codegen,*.c)
GENERATED_SOURCES := $(BUILD)/gen/embedded_files.c $(BUILD)/gen/op_families.c
GENERATED_HEADERS :=

COMMAND := $(BUILD)/bin/netc
ARCHIVE := $(BUILD)/obj/libnetc.a
SHARED_LIBRARY := $(BUILD)/lib/libnetc.so.$(VERSION)
PLUGIN := $(BUILD)/lib/netc/netc-llvm.so

.PHONY: all clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:

all: $(COMMAND) $(SHARED_LIBRARY) $(if $(LLVM_CONFIG),$(PLUGIN))
	$(if $(LLVM_CONFIG),,@echo 'No llvm-config found: this netc can count models, but not run them.')

include $(call files_in,$(LIBRARY_FOLDERS) codegen tools tests bench packaging,rules.mk)

include tools/lint.mk

LIBRARY_OBJECTS := $(call objects_of,$(LIBRARY_SOURCES) $(GENERATED_SOURCES))

$(BUILD)/obj/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	@echo 'cc $<'
	@$(COMPILE) $(if $(findstring codegen/,$<),$(LLVM_FLAGS)) -c $< -o $@

$(BUILD)/obj/gen/%.o: $(BUILD)/gen/%.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	@echo 'cc $<'
	@$(COMPILE) -c $< -o $@

# Changes when a file is added or removed, which no file's date shows.
$(BUILD)/gen/file-list: FORCE
	@mkdir -p $(@D)
	@echo '$(LIBRARY_SOURCES) $(CODEGEN_SOURCES) $(STDLIB_FILES)' > $@.new
	@cmp -s $@.new $@ || cp $@.new $@

STDLIB_FILES := $(call files_in,stdlib,*)
$(BUILD)/gen/embedded_files.c: tools/embed $(STDLIB_FILES) $(BUILD)/gen/file-list
	@tools/embed $(STDLIB_FILES) > $@

OP_SOURCES := $(call files_in,ir/ops,*.c)
$(BUILD)/gen/op_families.c: tools/list-op-families $(OP_SOURCES) $(BUILD)/gen/file-list
	@tools/list-op-families $(OP_SOURCES) > $@

$(ARCHIVE): $(LIBRARY_OBJECTS) $(BUILD)/gen/file-list
	@rm -f $@
	@$(AR) qcsT $@ $(LIBRARY_OBJECTS)

# The command holds the library's objects: loading libnetc.so would slow every start.
$(COMMAND): $(call objects_of,$(COMMAND_SOURCES)) $(ARCHIVE)
	@mkdir -p $(@D)
	@echo 'link $@'
	@$(LINK) $^ $(COMMAND_LIBS) -o $@

$(SHARED_LIBRARY): $(LIBRARY_OBJECTS) driver/libnetc.map
	@mkdir -p $(@D)
	@echo 'link $@'
	@$(LINK) -shared -Wl,-soname,libnetc.so.$(ABI_VERSION),--version-script=driver/libnetc.map \
	  $(LIBRARY_OBJECTS) $(LDLIBS) -o $@
	@ln -sf $(@F) $(@D)/libnetc.so.$(ABI_VERSION)
	@ln -sf $(@F) $(@D)/libnetc.so

$(PLUGIN): $(call objects_of,$(CODEGEN_SOURCES)) $(ARCHIVE)
	@mkdir -p $(@D)
	@echo 'link $@'
	@$(LINK) -shared -Wl,--exclude-libs,ALL $^ \
	  $(shell $(LLVM_CONFIG) --link-shared --ldflags --libs) \
	  -Wl,-rpath,$(shell $(LLVM_CONFIG) --libdir) $(LDLIBS) -o $@

clean:
	rm -rf $(BUILD)

-include $(call files_in,$(BUILD)/obj,*.d)
