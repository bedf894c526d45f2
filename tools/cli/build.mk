# SPDX-License-Identifier: MIT
# tools/cli/*.c becomes the program unsafeobj.

ifndef CROSS_COMPILE
CLI_OBJECTS := $(patsubst %.c,$(O)/obj/%.o,$(wildcard tools/cli/*.c))
CLI_PACKAGES := libkmod-dev libmicrohttpd-dev libsmartcols-dev libunistring-dev liburing-dev \
	libyajl-dev
CLI_LIBS := -lkmod -lmicrohttpd -lsmartcols -lunistring -luring -lyajl -lm
PACKAGES += $(CLI_PACKAGES)
PROGRAMS += $(O)/bin/unsafeobj
HELP += 'make cli' 'the unsafeobj command'

$(O)/bin/unsafeobj: OWN_LIBS = $(CLI_LIBS)
$(O)/bin/unsafeobj: $(CLI_OBJECTS) $(STATIC_LIB)
	@mkdir -p $(@D)
	$(LINK)

.PHONY: cli
cli:
	@tools/deps gcc libc6-dev $(CLI_PACKAGES)
	@+$(SUBMAKE) $(O)/bin/unsafeobj
endif
