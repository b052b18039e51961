package gangpack

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// encode makes one row with a cell for each table of a struct, and a further row for each manifest.
// It returns nil if there is nothing to send.
func encode(tables any, manifests [][]byte) arrow.RecordBatch {
	value := reflect.ValueOf(tables)
	fields := typeOf(value.Type(), []reflect.Value{value}).(*arrow.StructType).Fields()
	if len(manifests) > 0 {
		fields = append(fields, arrow.Field{Name: "manifests", Type: arrow.BinaryTypes.Binary, Nullable: true})
	}
	if len(fields) == 0 {
		return nil
	}
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	defer builder.Release()
	for at, field := range fields {
		if column, isManifests := builder.Field(at).(*array.BinaryBuilder); isManifests {
			column.AppendValues(manifests, nil)
			continue
		}
		cell, _ := tagged(value, field.Name)
		write(builder.Field(at), cell, "")
		builder.Field(at).AppendNulls(max(0, len(manifests)-1))
	}
	return builder.NewRecordBatch()
}

// typeOf leaves out the fields that are zero in all the values, so that the server has less to read.
func typeOf(kind reflect.Type, values []reflect.Value) arrow.DataType {
	switch kind.Kind() {
	case reflect.Struct:
		var fields []arrow.Field
		for at := range kind.NumField() {
			field := kind.Field(at)
			var stated []reflect.Value
			for _, value := range values {
				if cell := value.Field(at); !cell.IsZero() || field.Tag.Get("default") != "" {
					stated = append(stated, cell)
				}
			}
			if name := field.Tag.Get("arrow"); name != "" && len(stated) > 0 {
				fields = append(fields, arrow.Field{Name: name, Type: typeOf(field.Type, stated), Nullable: true})
			}
		}
		return arrow.StructOf(fields...)
	case reflect.Slice:
		var items []reflect.Value
		for _, value := range values {
			for at := range value.Len() {
				items = append(items, value.Index(at))
			}
		}
		return arrow.ListOf(typeOf(kind.Elem(), items))
	case reflect.Map:
		return arrow.MapOf(arrow.BinaryTypes.String, typeOf(kind.Elem(), nil))
	case reflect.Int64:
		return arrow.PrimitiveTypes.Int64
	case reflect.Float64:
		return arrow.PrimitiveTypes.Float64
	}
	return arrow.BinaryTypes.String
}

func tagged(value reflect.Value, name string) (reflect.Value, reflect.StructTag) {
	for at := range value.NumField() {
		if tag := value.Type().Field(at).Tag; tag.Get("arrow") == name {
			return value.Field(at), tag
		}
	}
	return reflect.Value{}, ""
}

func write(builder array.Builder, value reflect.Value, fallback string) {
	switch builder := builder.(type) {
	case *array.StructBuilder:
		builder.Append(true)
		for at, field := range builder.Type().(*arrow.StructType).Fields() {
			cell, tag := tagged(value, field.Name)
			isList := cell.Kind() == reflect.Slice || cell.Kind() == reflect.Map
			if cell.IsZero() && !isList && tag.Get("default") == "" {
				builder.FieldBuilder(at).AppendNull()
			} else {
				write(builder.FieldBuilder(at), cell, tag.Get("default"))
			}
		}
	case *array.MapBuilder:
		builder.Append(true)
		for key, item := range value.Seq2() {
			write(builder.KeyBuilder(), key, "")
			write(builder.ItemBuilder(), item, "")
		}
	case *array.ListBuilder:
		builder.Append(true)
		for at := range value.Len() {
			write(builder.ValueBuilder(), value.Index(at), "")
		}
	case *array.Int64Builder:
		builder.Append(value.Int())
	case *array.Float64Builder:
		builder.Append(value.Float())
	case *array.StringBuilder:
		if value.IsZero() {
			builder.Append(fallback)
		} else {
			builder.Append(value.String())
		}
	}
}

// read copies the cell at a row into a target. Fields that the target does not know are skipped.
func read(column arrow.Array, row int, target reflect.Value) error {
	if !target.IsValid() || column.IsNull(row) {
		return nil
	}
	switch column := column.(type) {
	case *array.Struct:
		for at, field := range column.DataType().(*arrow.StructType).Fields() {
			cell, _ := tagged(target, field.Name)
			if err := read(column.Field(at), row, cell); err != nil {
				return err
			}
		}
	case *array.Map:
		pairs := map[string]string{}
		for at, end := column.ValueOffsets(row); at < end; at++ {
			pairs[strings.Clone(column.Keys().ValueStr(int(at)))] = strings.Clone(column.Items().ValueStr(int(at)))
		}
		target.Set(reflect.ValueOf(pairs))
	case *array.List:
		start, end := column.ValueOffsets(row)
		target.Set(reflect.MakeSlice(target.Type(), int(end-start), int(end-start)))
		for at := range target.Len() {
			if err := read(column.ListValues(), int(start)+at, target.Index(at)); err != nil {
				return err
			}
		}
	case *array.String:
		target.SetString(strings.Clone(column.Value(row)))
	case *array.Int32:
		target.SetInt(int64(column.Value(row)))
	case *array.Float64:
		target.SetFloat(column.Value(row))
	default:
		return fmt.Errorf("gangpack: cannot read %s as %s", column.DataType(), target.Type())
	}
	return nil
}
