# Needs Debian's gcc-avr and avr-libc; `make flash` also needs avrdude.
PORT ?= /dev/ttyACM0
BUILD ?= build

$(BUILD)/crossvein.hex: $(BUILD)/crossvein.elf
	avr-objcopy -O ihex $< $@

$(BUILD)/crossvein.elf: crossvein/crossvein.ino
	mkdir -p $(BUILD)
	avr-g++ -x c++ -std=gnu++11 -mmcu=atmega328p -Os -Wall -Wextra -Werror -o $@ $<

.PHONY: flash
flash: $(BUILD)/crossvein.hex
	avrdude -p atmega328p -c arduino -P $(PORT) -U flash:w:$<:i
