// Light controller for an Arduino Uno R3 (ATmega328P, 16 MHz). docs/hardware.md has the wiring and protocol.
// It defines main(), so it builds with avr-g++ alone as well as in the Arduino IDE.

#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <avr/wdt.h>
#include <string.h>
#include <util/crc16.h>

constexpr uint8_t COMMAND_START = 0xA5, REPLY_START = 0x5A, PROTOCOL_VERSION = 1;
constexpr uint8_t COMMAND_BYTES = 12, CHANNEL_COUNT = 6;
// One tick is 8 overflows of timer 0, or 1.024 ms. The limits are 200 ms and 5 s.
constexpr uint8_t OVERFLOWS_PER_TICK = 8;
constexpr uint16_t COMMAND_TIMEOUT_TICKS = 195, MAX_LASER_TICKS = 4880;
constexpr uint8_t INTERLOCK = _BV(PD2), FINGER_SWITCH = _BV(PD4), LAMP = _BV(PD7), LASER_POWER = _BV(PB0);
enum : uint8_t {
  INTERLOCK_OPEN = 1, FINGER_PRESENT = 2, ARMED = 4, TIMED_OUT = 8, RESTARTED = 16, COOLDOWN = 32, REJECTED = 64
};

struct Output {
  volatile uint8_t *control_register;
  uint8_t enable_mask;
};
// Pins 3, 5, 6, 9, 10 and 11.
const Output outputs[CHANNEL_COUNT] = {{&TCCR2A, _BV(COM2B1)}, {&TCCR0A, _BV(COM0B1)}, {&TCCR0A, _BV(COM0A1)},
                                       {&TCCR1A, _BV(COM1A1)}, {&TCCR1A, _BV(COM1B1)}, {&TCCR2A, _BV(COM2A1)}};

volatile uint8_t overflow_count, receive_buffer[64], write_index;
uint8_t flags = RESTARTED;
bool any_output_on;
uint16_t ticks_since_command, laser_ticks;

ISR(TIMER0_OVF_vect) { overflow_count++; }

ISR(USART_RX_vect) { receive_buffer[write_index++ % sizeof receive_buffer] = UDR0; }

void write_outputs(const uint8_t *levels, bool laser_on) {
  if (!laser_on) PORTB &= ~LASER_POWER, PORTD &= ~LAMP, flags &= ~ARMED;
  OCR2B = levels[0], OCR0B = levels[1], OCR0A = levels[2], OCR1A = levels[3], OCR1B = levels[4], OCR2A = levels[5];
  any_output_on = laser_on;
  for (uint8_t channel = 0; channel < CHANNEL_COUNT; channel++) {
    const Output &output = outputs[channel];
    // Fast PWM emits a pulse even at duty 0, so such a pin is disconnected from its timer.
    if (levels[channel]) *output.control_register |= output.enable_mask, any_output_on = true;
    else *output.control_register &= ~output.enable_mask;
  }
  if (laser_on) PORTD |= LAMP, PORTB |= LASER_POWER;
}

void turn_off() {
  static const uint8_t zero_levels[CHANNEL_COUNT] = {};
  write_outputs(zero_levels, false);
}

uint16_t compute_crc(const uint8_t *bytes, uint8_t count) {
  uint16_t crc = 0;
  while (count--) crc = _crc_xmodem_update(crc, *bytes++);
  return crc;
}

void send_reply(uint8_t sequence_number, uint8_t extra_flags) {
  extra_flags |= (PIND & INTERLOCK ? INTERLOCK_OPEN : 0) | (PIND & FINGER_SWITCH ? 0 : FINGER_PRESENT);
  uint8_t reply[6] = {REPLY_START, PROTOCOL_VERSION, sequence_number, uint8_t(flags | extra_flags)};
  uint16_t crc = compute_crc(reply, 4);
  reply[4] = crc >> 8, reply[5] = crc;
  for (uint8_t byte : reply) {
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = byte;
  }
}

bool set_levels(const uint8_t *levels, uint8_t laser_mask) {
  bool laser_on = false;
  for (uint8_t channel = 0; channel < CHANNEL_COUNT; channel++)
    laser_on |= levels[channel] && laser_mask >> channel & 1;
  if (flags & RESTARTED || PIND & INTERLOCK || (laser_on && !(flags & ARMED))) return false;
  write_outputs(levels, laser_on);
  return true;
}

bool arm_lasers() {
  if (flags & (RESTARTED | COOLDOWN) || PIND & INTERLOCK) return false;
  flags |= ARMED;
  return true;
}

void execute_command(const uint8_t *command) {
  uint8_t opcode = command[1];
  if (opcode == 'H') turn_off(), flags &= ~RESTARTED;
  bool accepted =
      opcode == 'H' || (opcode == 'A' && arm_lasers()) || (opcode == 'S' && set_levels(command + 3, command[9]));
  if (!accepted) turn_off();
  ticks_since_command = 0;
  send_reply(command[2], accepted ? 0 : REJECTED);
  flags &= ~TIMED_OUT;
}

// A sliding window is checked after every byte, so line noise loses only the command that it corrupts.
void receive_byte(uint8_t byte) {
  static uint8_t window[COMMAND_BYTES];
  memmove(window, window + 1, COMMAND_BYTES - 1);
  window[COMMAND_BYTES - 1] = byte;
  if (window[0] == COMMAND_START && !compute_crc(window, COMMAND_BYTES)) {
    execute_command(window);
    memset(window, 0, COMMAND_BYTES);
  }
}

void handle_tick() {
  if (ticks_since_command < COMMAND_TIMEOUT_TICKS) ticks_since_command++;
  else if (any_output_on || flags & ARMED) turn_off(), flags |= TIMED_OUT;
  // The counter falls as fast as it rises, which limits the long-term duty cycle to 50 %.
  if (flags & ARMED) laser_ticks++;
  else if (laser_ticks) laser_ticks--;
  if (laser_ticks >= MAX_LASER_TICKS) turn_off(), flags |= COOLDOWN;
  if (!laser_ticks) flags &= ~COOLDOWN;
  // The watchdog is reset only here, so it detects a stopped timer as well as a blocked main loop.
  wdt_reset();
}

int main() {
  MCUSR = 0;
  wdt_enable(WDTO_60MS);
  PORTB = 0, PORTD = INTERLOCK | FINGER_SWITCH;
  DDRB = LASER_POWER | _BV(PB1) | _BV(PB2) | _BV(PB3), DDRD = LAMP | _BV(PD3) | _BV(PD5) | _BV(PD6);
  // 8-bit fast PWM at 7.8 kHz on all three timers.
  TCCR0A = _BV(WGM01) | _BV(WGM00), TCCR0B = _BV(CS01), TIMSK0 = _BV(TOIE0);
  TCCR1A = _BV(WGM10), TCCR1B = _BV(WGM12) | _BV(CS11);
  TCCR2A = _BV(WGM21) | _BV(WGM20), TCCR2B = _BV(CS21);
  // 115200 baud.
  UCSR0A = _BV(U2X0), UBRR0 = 16, UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);
  sei();
  for (uint8_t handled_overflows = 0, read_index = 0;;) {
    if (PIND & INTERLOCK && (any_output_on || flags & ARMED)) turn_off(), flags |= TIMED_OUT;
    for (; uint8_t(overflow_count - handled_overflows) >= OVERFLOWS_PER_TICK; handled_overflows += OVERFLOWS_PER_TICK)
      handle_tick();
    if (read_index != write_index) receive_byte(receive_buffer[read_index++ % sizeof receive_buffer]);
    else sleep_mode();
  }
}
