// Runs a firmware in simavr. Usage: uno FIRMWARE SERIAL_FD
//
// The board's clock advances only while it handles serial input, and on request, so that timing does not
// depend on the host's load. Each byte of standard input is one request:
//   .  advance 1 ms                    ?  print "time MS"
//   I  close the interlock             i  open it
//   F  press the finger switch         f  release it
//   R  reset the board                 X  jump to an infinite loop
// "state MS DUTY*6 LASER_POWER LAMP" is printed whenever the outputs change.
#include <fcntl.h>
#include <poll.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_hex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PIND = 0x29, PORTB = 0x25, PORTD = 0x2B, TCCR0A = 0x44, TCCR1A = 0x80, TCCR2A = 0xB0 };
enum { CYCLES_PER_MS = 16000, BYTES_PER_MS = 4, REPLY_DURATION_MS = 3, LOOP_ADDRESS = 0x7000 };
// For pins 3, 5, 6, 9, 10 and 11: the timer's control register, the pin's enable bit, and its duty register.
static const int pwm[6][3] = {{TCCR2A, 0x20, 0xB4}, {TCCR0A, 0x20, 0x48}, {TCCR0A, 0x80, 0x47},
                              {TCCR1A, 0x80, 0x88}, {TCCR1A, 0x20, 0x8A}, {TCCR2A, 0x80, 0xB3}};
static avr_t *avr;
static int serial_fd, interlock_open, finger_present;
static long time_ms;

static void transmit_byte(avr_irq_t *irq, uint32_t value, void *unused) { (void)!write(serial_fd, &value, 1); }

static void skip_sleep(avr_t *unused, avr_cycle_count_t cycles) {}

static void print_changed_outputs(void) {
  static char previous[80];
  char state[80], *end = state;
  for (int channel = 0; channel < 6; channel++)
    end += sprintf(end, "%d ", avr->data[pwm[channel][0]] & pwm[channel][1] ? avr->data[pwm[channel][2]] : 0);
  sprintf(end, "%d %d", avr->data[PORTB] & 1, avr->data[PORTD] >> 7);
  if (strcmp(state, previous)) printf("state %ld %s\n", time_ms, strcpy(previous, state));
}

static void run_millisecond(void) {
  uint32_t uart_flags = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &uart_flags);
  avr_ioport_external_t pins = {.name = 'D', .mask = 0x14, .value = interlock_open << 2 | !finger_present << 4};
  avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('D'), &pins);
  avr->data[PIND] = (avr->data[PIND] & ~pins.mask) | pins.value;
  for (avr_cycle_count_t end = ++time_ms * CYCLES_PER_MS; avr->cycle < end;) avr_run(avr);
  print_changed_outputs();
}

static void receive_serial_input(void) {
  unsigned char bytes[BYTES_PER_MS];
  ssize_t count = read(serial_fd, bytes, sizeof bytes);
  for (int index = 0; index < count; index++)
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT), bytes[index]);
  run_millisecond();
  struct pollfd input = {serial_fd, POLLIN};
  if (!poll(&input, 1, 0))
    for (int elapsed_ms = 0; elapsed_ms < REPLY_DURATION_MS; elapsed_ms++) run_millisecond();
}

static void handle_request(char request) {
  switch (request) {
    case '.': run_millisecond(); break;
    case '?': printf("time %ld\n", time_ms); break;
    case 'I': case 'i': interlock_open = request == 'i'; break;
    case 'F': case 'f': finger_present = request == 'F'; break;
    case 'R': avr_reset(avr); break;
    case 'X':
      // rjmp .-2
      avr->flash[LOOP_ADDRESS] = 0xFF, avr->flash[LOOP_ADDRESS + 1] = 0xCF;
      avr->pc = LOOP_ADDRESS, avr->state = cpu_Running;
  }
}

int main(int argc, char **argv) {
  uint32_t size, base;
  uint8_t *code = read_ihex_file(argv[1], &size, &base);
  avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  avr_loadcode(avr, code, size, base);
  avr->frequency = 1000 * CYCLES_PER_MS, avr->sleep = skip_sleep;
  serial_fd = atoi(argv[2]);
  fcntl(serial_fd, F_SETFL, O_NONBLOCK);
  setvbuf(stdout, NULL, _IOLBF, 0);
  avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), transmit_byte, NULL);
  for (struct pollfd inputs[] = {{serial_fd, POLLIN}, {0, POLLIN}}; poll(inputs, 2, -1) > 0;) {
    char request;
    if (inputs[0].revents & POLLIN) receive_serial_input();
    else if (read(0, &request, 1) == 1) handle_request(request);
    else break;
  }
}
