#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, parse_macro_input, parse_quote_spanned};

/// Makes an `Element` of a `Copy` struct whose fields are all elements.
///
/// The fields travel in the order in which they are declared, without the padding, so the struct
/// needs no `repr`. The crate must be reachable under the name `oxmpi`.
#[proc_macro_derive(Element)]
pub fn derive_element(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    expand(input)
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

fn expand(input: DeriveInput) -> syn::Result<TokenStream> {
    let (name, mut generics) = (input.ident, input.generics);
    let Data::Struct(data) = input.data else {
        let message = "only a struct can be an `Element`: a message could hold bytes that are no \
                       valid enum or union; send it as a serde value instead";
        return Err(Error::new(name.span(), message));
    };
    let (members, is_generic): (Vec<_>, _) =
        (data.fields.members().collect(), !generics.params.is_empty());
    // The closures take each field's type from the struct as it is compiled, so that no other macro
    // can change it behind our back.
    let fields = members.iter().zip(&data.fields).map(|(member, field)| {
        quote_spanned! {field.ty.span()=>
            ::oxmpi::__derive::field(::core::mem::offset_of!(Self, #member), |it: Self| it.#member)
        }
    });
    let describe = quote!(|| ::oxmpi::__derive::structure::<Self>(&[#(#fields),*]));
    let datatype = if is_generic {
        let bounds = &mut generics.make_where_clause().predicates;
        for ty in data.fields.iter().map(|field| &field.ty) {
            bounds.push(parse_quote_spanned!(ty.span()=> #ty: ::oxmpi::Element));
        }
        bounds.push(syn::parse_quote! {
            Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
        });
        // A static would be shared by all the instances of the type.
        quote! {
            let describe = #describe;
            unsafe { ::oxmpi::__derive::cached::<Self>(describe) }
        }
    } else {
        quote! {
            static DATATYPE: ::std::sync::OnceLock<::oxmpi::__derive::Datatype> =
                ::std::sync::OnceLock::new();
            *DATATYPE.get_or_init(#describe)
        }
    };
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::oxmpi::Element for #name #arguments #bounds {
            #[inline]
            fn datatype() -> ::oxmpi::__derive::Datatype {
                let _every_field_is_listed = |Self { #(#members: _),* }: Self| ();
                #datatype
            }
        }

        #[automatically_derived]
        impl #parameters ::oxmpi::Single for #name #arguments #bounds {}
    })
}
