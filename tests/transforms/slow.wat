;; Takes as long over a message as the message says, counts it, and drops it.
;;
;; A payload is two 32-bit numbers: the microseconds to spin for, and the pages of memory to ask for.
;; The tests replace the two globals below.
(module
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
  (import "rowmill" "panic" (func $panic (param i32 i32)))
  (memory (export "memory") 32)
  ;; The microseconds that an instance's first message takes besides.
  (global $warm_up (mut i32) (i32.const 0))
  ;; Whether every other start, by chance, fails with words of its own.
  (global $is_flaky i32 (i32.const 0))
  (data (i32.const 0) "\06\0c\00\00\00" "\01\00\00\00\00\00\00\00seen" "\03\00\00\00\00")
  (data (i32.const 64) "\1b")

  (func $now (result i64)
    (drop (call $clock (i32.const 1) (i64.const 0) (i32.const 32)))
    (i64.div_u (i64.load (i32.const 32)) (i64.const 1000)))

  (func $spin (param $micros i32) (local $end i64)
    (local.set $end (i64.add (call $now) (i64.extend_i32_u (local.get $micros))))
    (loop $again (br_if $again (i64.lt_u (call $now) (local.get $end)))))

  (func $after_field (param $at i32) (result i32)
    (i32.add (i32.add (local.get $at) (i32.const 4)) (i32.load (local.get $at))))

  (func (export "rowmill_abi_version") (result i32) (i32.const 1))
  (func (export "rowmill_buffer") (param i32) (result i32) (i32.const 0x100000))

  (func (export "rowmill_start") (param i32) (result i64)
    (drop (call $random (i32.const 65) (i32.const 32)))
    (if (i32.and (global.get $is_flaky) (i32.load8_u (i32.const 65)))
      (then (call $panic (i32.const 64) (i32.const 33)) unreachable))
    (i64.const 0x11_0000_0005))

  (func (export "rowmill_transform") (param $length i32) (result i64) (local $at i32) (local $end i32)
    (call $spin (global.get $warm_up))
    (global.set $warm_up (i32.const 0))
    (local.set $at (i32.const 0x100000))
    (loop $messages
      (call $spin (i32.load offset=13 (local.get $at)))
      (if (i32.lt_s (memory.grow (i32.load offset=17 (local.get $at))) (i32.const 0))
        (then unreachable))
      (memory.copy (i32.add (i32.const 1024) (local.get $end)) (i32.const 0) (i32.const 22))
      (local.set $end (i32.add (local.get $end) (i32.const 22)))
      (local.set $at (call $after_field (call $after_field (call $after_field (call $after_field
        (call $after_field (i32.add (local.get $at) (i32.const 9))))))))
      (br_if $messages (i32.lt_u (local.get $at) (i32.add (i32.const 0x100000) (local.get $length)))))
    (i64.or (i64.const 0x400_0000_0000) (i64.extend_i32_u (local.get $end)))))
