# The same program through pkg-config: PKG_CONFIG_PATH=<prefix>/lib/pkgconfig make
CFLAGS += -std=c99 $(shell pkg-config --cflags warpwright)
LDLIBS += $(shell pkg-config --libs warpwright)
LDFLAGS += -Wl,-rpath,$(shell pkg-config --variable=libdir warpwright)

multiply: multiply.c
