# SPDX-License-Identifier: GPL-2.0-only

ccflags-y := -I$(src)/uapi -I$(src)/kmod

obj-m := unsafeobj.o
# The table logic, which also compiles in user space.
unsafeobj-y := $(addprefix kmod/,batch.o call.o client.o float.o layout.o name.o object.o op.o pool.o span.o)
# Files, pages and tasks.
unsafeobj-y += $(addprefix kmod/,device.o heap.o main.o memory.o mmap.o poller.o registry.o sleep.o user.o)
