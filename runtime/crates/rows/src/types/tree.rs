//! The tree, and what can be asked of it.

/// It keeps enough to print a type again just as `system.columns` spelled it.
///
/// `Geo` is a point inside so many arrays. `Unknown` is any other type, as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Integer { signed: bool, bits: u16 },
    Decimal { precision: u8, scale: u8 },
    Float32,
    Float64,
    BFloat16,
    Bool,
    String,
    FixedString(usize),
    Uuid,
    Ipv4,
    Ipv6,
    Date,
    Date32,
    DateTime { zone: Option<String> },
    DateTime64 { digits: u8, zone: Option<String> },
    Time,
    Time64 { digits: u8 },
    Enum { bits: u16, members: Vec<(String, i16)> },
    Nullable(Box<Type>),
    LowCardinality(Box<Type>),
    SimpleAggregateFunction { function: String, inner: Box<Type> },
    Array(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Tuple(Vec<Element>),
    Nested(Vec<Element>),
    Geo { name: &'static str, arrays: u8 },
    Variant(Vec<Type>),
    Dynamic { settings: Vec<String> },
    Json(Vec<JsonHint>),
    Unknown(String),
}

/// An element of a Tuple or a Nested, or a typed path of a JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Element {
    pub name: Option<String>,
    /// Servers differ in which names they quote.
    pub(super) is_quoted: bool,
    pub kind: Type,
}

impl Element {
    pub fn named(name: impl Into<String>, kind: Type) -> Self {
        Self { name: Some(name.into()), is_quoted: true, kind }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JsonHint {
    Path(Element),
    /// A setting or a SKIP, as it was written.
    Other(String),
}

impl JsonHint {
    pub fn path(&self) -> Option<&Element> {
        if let Self::Path(path) = self { Some(path) } else { None }
    }
}

/// The types whose name is all there is to them.
pub(super) static BARE: [(&str, Type); 18] = [
    ("Float32", Type::Float32),
    ("Float64", Type::Float64),
    ("BFloat16", Type::BFloat16),
    ("Bool", Type::Bool),
    ("String", Type::String),
    ("UUID", Type::Uuid),
    ("IPv4", Type::Ipv4),
    ("IPv6", Type::Ipv6),
    ("Date", Type::Date),
    ("Date32", Type::Date32),
    ("Time", Type::Time),
    geo("Point", 0),
    geo("Ring", 1),
    geo("LineString", 1),
    geo("MultiPoint", 1),
    geo("Polygon", 2),
    geo("MultiLineString", 2),
    geo("MultiPolygon", 3),
];

const fn geo(name: &'static str, arrays: u8) -> (&'static str, Type) {
    (name, Type::Geo { name, arrays })
}

impl Type {
    pub const JSON: Self = Self::Json(Vec::new());

    pub const fn int(bits: u16) -> Self {
        Self::Integer { signed: true, bits }
    }

    pub const fn uint(bits: u16) -> Self {
        Self::Integer { signed: false, bits }
    }

    /// A DateTime64 in UTC.
    pub fn utc(digits: u8) -> Self {
        Self::DateTime64 { digits, zone: Some("UTC".into()) }
    }

    /// Without the wrappers that say only how its values are stored.
    pub fn values(&self) -> &Self {
        match self {
            Self::LowCardinality(inner) | Self::SimpleAggregateFunction { inner, .. } => {
                inner.values()
            }
            _ => self,
        }
    }

    /// The same at any depth, as an aggregate function gives a value back.
    pub fn deep_values(&self) -> Self {
        let boxed = |inner: &Self| Box::new(inner.deep_values());
        let element = |it: &Element| Element { kind: it.kind.deep_values(), ..it.clone() };
        match self.values() {
            Self::Array(items) => Self::Array(boxed(items)),
            Self::Map(keys, values) => Self::Map(boxed(keys), boxed(values)),
            Self::Tuple(elements) => Self::Tuple(elements.iter().map(element).collect()),
            other => other.clone(),
        }
    }

    /// Without those wrappers, and without Nullable.
    pub fn plain(&self) -> &Self {
        match self.values() {
            Self::Nullable(inner) => inner.plain(),
            plain => plain,
        }
    }

    pub fn is_nullable(&self) -> bool {
        matches!(self.values(), Self::Nullable(_))
    }

    pub fn is_container(&self) -> bool {
        use Type::{Array, Json, Map, Nested, Tuple};
        matches!(self.plain(), Array(_) | Map(..) | Tuple(_) | Nested(_) | Json(_))
    }

    /// A container stays as it is: it cannot be Nullable, so its null is an empty one.
    pub fn with_null(self, is_allowed: bool) -> Self {
        match self {
            Self::LowCardinality(inner) => Self::LowCardinality(inner.with_null(is_allowed).into()),
            Self::Nullable(inner) => inner.with_null(is_allowed),
            _ if is_allowed && !self.is_container() => Self::Nullable(self.into()),
            _ => self,
        }
    }

    /// Whether `test` holds for this type, or for any inside it.
    pub fn any(&self, test: impl Fn(&Self) -> bool) -> bool {
        let mut open = vec![self];
        while let Some(kind) = open.pop() {
            match kind {
                _ if test(kind) => return true,
                Self::Nullable(inner)
                | Self::LowCardinality(inner)
                | Self::SimpleAggregateFunction { inner, .. }
                | Self::Array(inner) => open.push(inner),
                Self::Map(keys, values) => open.extend([&**keys, values]),
                Self::Tuple(all) | Self::Nested(all) => open.extend(all.iter().map(|it| &it.kind)),
                Self::Variant(choices) => open.extend(choices),
                Self::Json(hints) => {
                    open.extend(hints.iter().filter_map(|it| Some(&it.path()?.kind)))
                }
                _ => {}
            }
        }
        false
    }

    pub fn holds_json(&self) -> bool {
        self.any(|kind| matches!(kind, Self::Json(_)))
    }

    pub fn holds_text(&self) -> bool {
        self.any(|kind| matches!(kind, Self::String | Self::FixedString(_)))
    }
}
