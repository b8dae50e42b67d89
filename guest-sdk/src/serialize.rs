//! Writes any serde type as MessagePack, in the shapes that `serde_json` would give it.
//!
//! General MessagePack serializers write 128-bit integers as bytes, which lose their sign.

use rowmill_abi::msgpack::{Item, set_length};
use serde::ser::{self, Serialize};

use crate::error::SerdeError;

type Result<T = ()> = std::result::Result<T, SerdeError>;

/// `serde_json` passes exact numbers and raw JSON as structs of these names, with one text field.
const JSON_NUMBER: &str = "$serde_json::private::Number";
const JSON_RAW_VALUE: &str = "$serde_json::private::RawValue";

pub(crate) struct Serializer<'a>(pub &'a mut Vec<u8>);

pub(crate) struct Container<'a> {
    out: &'a mut Vec<u8>,
    head: usize,
    entries: u32,
    /// The struct's name, if this is one.
    name: &'static str,
}

impl<'a> Serializer<'a> {
    #[inline(always)]
    fn item(self, item: Item) -> Result {
        item.write(self.0);
        Ok(())
    }

    #[inline(always)]
    fn open(self, item: Item, name: &'static str) -> Result<Container<'a>> {
        let head = self.0.len();
        item.write(self.0);
        Ok(Container { out: self.0, head, entries: 0, name })
    }

    fn variant(self, name: &str) -> Self {
        Item::Map(1).write(self.0);
        Item::Text(name.as_bytes()).write(self.0);
        self
    }
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $item:expr;)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Result {
            self.item($item)
        }
    )*};
}

impl<'a> ser::Serializer for Serializer<'a> {
    type Ok = ();
    type Error = SerdeError;
    type SerializeSeq = Container<'a>;
    type SerializeTuple = Container<'a>;
    type SerializeTupleStruct = Container<'a>;
    type SerializeTupleVariant = Container<'a>;
    type SerializeMap = Container<'a>;
    type SerializeStruct = Container<'a>;
    type SerializeStructVariant = Container<'a>;

    scalars! {
        serialize_bool(value: bool) => Item::Bool(value);
        serialize_i8(value: i8) => Item::Int(value.into());
        serialize_i16(value: i16) => Item::Int(value.into());
        serialize_i32(value: i32) => Item::Int(value.into());
        serialize_i64(value: i64) => Item::Int(value);
        serialize_i128(value: i128) => Item::Number(value.to_string().as_bytes());
        serialize_u8(value: u8) => Item::UInt(value.into());
        serialize_u16(value: u16) => Item::UInt(value.into());
        serialize_u32(value: u32) => Item::UInt(value.into());
        serialize_u64(value: u64) => Item::UInt(value);
        serialize_u128(value: u128) => Item::Number(value.to_string().as_bytes());
        serialize_f32(value: f32) => Item::Float32(value);
        serialize_f64(value: f64) => Item::Float64(value);
        serialize_char(value: char) => Item::Text(value.encode_utf8(&mut [0; 4]).as_bytes());
        serialize_str(value: &str) => Item::Text(value.as_bytes());
        serialize_bytes(value: &[u8]) => Item::Bytes(value);
        serialize_unit_struct(_name: &'static str) => Item::Nil;
    }

    fn serialize_none(self) -> Result {
        self.item(Item::Nil)
    }

    fn serialize_unit(self) -> Result {
        self.item(Item::Nil)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, variant: &str, value: &T) -> Result
    where
        T: Serialize + ?Sized,
    {
        value.serialize(self.variant(variant))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Container<'a>> {
        self.open(Item::Array(0), "")
    }

    fn serialize_tuple(self, _: usize) -> Result<Container<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Container<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Container<'a>> {
        self.variant(name).serialize_seq(None)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Container<'a>> {
        self.open(Item::Map(0), "")
    }

    #[inline(always)]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Container<'a>> {
        self.open(Item::Map(0), name)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Container<'a>> {
        self.variant(name).serialize_map(None)
    }
}

impl Container<'_> {
    #[inline(always)]
    fn entry<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.entries += 1;
        value.serialize(Serializer(self.out))
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, key: &str, value: &T) -> Result {
        Item::Text(key.as_bytes()).write(self.out);
        self.entry(value)
    }

    #[inline(always)]
    fn close(self) -> Result {
        set_length(self.out, self.head, self.entries);
        if self.name == JSON_NUMBER || self.name == JSON_RAW_VALUE {
            self.unwrap_json_text();
        }
        Ok(())
    }

    /// Replaces a wrapper of `serde_json`'s with the value in it.
    fn unwrap_json_text(self) {
        let wrapper = self.out.split_off(self.head);
        let mut rest = wrapper.as_slice();
        match std::iter::from_fn(|| Item::read(&mut rest)).last() {
            Some(Item::Text(digits)) if self.name == JSON_NUMBER => Item::Number(digits),
            text => text.unwrap_or(Item::Nil),
        }
        .write(self.out);
    }
}

macro_rules! containers {
    ($($trait:ident::$method:ident($($key:ident)?) => $add:ident;)*) => {$(
        impl ser::$trait for Container<'_> {
            type Ok = ();
            type Error = SerdeError;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result {
                self.$add($($key,)? value)
            }

            #[inline(always)]
            fn end(self) -> Result {
                self.close()
            }
        }
    )*};
}

containers! {
    SerializeSeq::serialize_element() => entry;
    SerializeTuple::serialize_element() => entry;
    SerializeTupleStruct::serialize_field() => entry;
    SerializeTupleVariant::serialize_field() => entry;
    SerializeStruct::serialize_field(key) => field;
    SerializeStructVariant::serialize_field(key) => field;
}

impl ser::SerializeMap for Container<'_> {
    type Ok = ();
    type Error = SerdeError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        key.serialize(Serializer(self.out))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.entry(value)
    }

    fn end(self) -> Result {
        self.close()
    }
}
